// Airflow's own API lists them, so a user sees just those that they may.
const approvals = document.getElementById("approvals");
const APPROVED_DAGS = ["puffer_withdraw", "puffer_exclude", "puffer_reorder"];

async function ask(path) {
  const response = await fetch(`${AIRFLOW}api/v2/${path}`);
  if (!response.ok) throw new Error(`Airflow answered ${response.status}`, { cause: response.status });
  return response.json();
}

async function waitingIn(dag) {
  const path = `dags/${dag}/dagRuns/~/hitlDetails?response_received=false&state=awaiting_input&order_by=created_at`;
  const questions = [];
  for (let total = 1; questions.length < total; ) {
    const page = await ask(`${path}&offset=${questions.length}`);
    questions.push(...page.hitl_details);
    total = page.hitl_details.length && page.total_entries;
  }
  const rows = questions.map(async ({ subject, created_at, task_instance: task }) => {
    const id = encodeURIComponent(task.dag_run_id);
    const run = await ask(`dags/${dag}/dagRuns/${id}`);
    const corpus = run.conf?.corpus ?? approvals.dataset.defaultCorpus;
    if (corpus !== approvals.dataset.corpus || run.state !== "running") return [];
    const href = `${AIRFLOW}dags/${dag}/runs/${id}/tasks/${task.task_id}/required_actions`;
    const since = ` since ${created_at.slice(0, 16).replace("T", " ")} UTC`;
    return [row(element("a", { href, textContent: subject }), element("span", { className: "muted", textContent: since }))];
  });
  return (await Promise.all(rows)).flat();
}

const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

function row(...parts) {
  const item = element("li");
  item.append(...parts);
  return item;
}

const unlisted = (dag) => (error) => ([403, 404].includes(error.cause) ? [] : [row(`Those of ${dag} are not known: ${error.message}.`)]);

Promise.all(APPROVED_DAGS.map((dag) => waitingIn(dag).catch(unlisted(dag)))).then((rows) => {
  approvals.querySelector("ul").append(...rows.flat());
  approvals.hidden = !rows.flat().length;
  approvals.dataset.state = "listed";
});
