// Airflow's own API starts the run, so its permissions and its audit log apply.
const form = document.getElementById("withdraw");
const [button, problem] = [form.querySelector("button"), form.querySelector("[role=alert]")];

async function startRun() {
  const fields = [...form.querySelectorAll("input")];
  const conf = Object.fromEntries(fields.map((f) => [f.name, f.type === "checkbox" ? f.checked : f.value || null]));
  const response = await fetch(AIRFLOW + "api/v2/dags/puffer_withdraw/dagRuns", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ logical_date: null, conf }),
  });
  if (!response.ok) throw new Error("Airflow answered " + response.status + ": " + (await response.text()));
  const run = await response.json();
  return AIRFLOW + "dags/puffer_withdraw/runs/" + encodeURIComponent(run.dag_run_id);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  button.disabled = true;
  startRun().then(visit, (error) => {
    problem.textContent = error.message;
    problem.hidden = button.disabled = false;
  });
});
