// Airflow's own API starts the run, so its permissions and its audit log apply.
const form = document.getElementById("withdraw");
const [button, problem] = [form.querySelector("button"), form.querySelector("[role=alert]")];

async function startRun() {
  const fields = [...form.querySelectorAll("input")];
  const conf = Object.fromEntries(fields.map((f) => [f.name, f.type === "checkbox" ? f.checked : f.value || null]));
  const response = await fetch(form.dataset.api + "dags/puffer_withdraw/dagRuns", {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify({ logical_date: null, conf }),
  });
  if (!response.ok) throw new Error("Airflow answered " + response.status + ": " + (await response.text()));
  const run = await response.json();
  return form.dataset.ui + "dags/puffer_withdraw/runs/" + encodeURIComponent(run.dag_run_id);
}

function showInAirflow(url) {
  if (parent === window) return location.assign(url);
  // Inside Airflow's frame, its router shows the run.
  parent.history.pushState(null, "", url);
  parent.dispatchEvent(new PopStateEvent("popstate"));
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  button.disabled = true;
  startRun().then(showInAirflow, (error) => {
    problem.textContent = error.message;
    problem.hidden = button.disabled = false;
  });
});
