"""Takes a release out as if it had never come, once a person has approved the preview."""

from typing import Any

from airflow.sdk import DAG

from puffer_core.airflow.config import load_config
from puffer_core.airflow.forms import form
from puffer_core.airflow.plugin.links import link_to_release
from puffer_core.airflow.scheduling import dag_defaults, placement
from puffer_core.airflow.tasks.aftermath import aftermath
from puffer_core.airflow.tasks.withdraw import APPROVAL, approve, preview, withdraw
from puffer_core.options import WithdrawOptions

config = load_config()
placed = placement(config, "withdraw")

with DAG(
    "puffer_withdraw",
    description=__doc__,
    params=form(config, WithdrawOptions) | APPROVAL,
    **dag_defaults(config),
) as dag:
    previewed: Any = preview.override(**placed)()
    report = withdraw.override(**placed)()
    approve(previewed) >> report
    aftermath(config, report)
    link_to_release(dag)
