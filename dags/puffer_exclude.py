"""Holds rows out of every release, or lifts such an exclusion, once a person has approved the preview."""

from airflow.sdk import DAG

from puffer_core.airflow.config import load_config
from puffer_core.airflow.forms import add_form, form
from puffer_core.airflow.scheduling import dag_defaults
from puffer_core.airflow.tasks.approval import APPROVAL, LIFTING, approved_change
from puffer_core.airflow.tasks.follow_up import follow_up
from puffer_core.options import ExcludeOptions, LiftOptions

config = load_config()
making = form(config, ExcludeOptions)

with DAG("puffer_exclude", description=__doc__, **dag_defaults(config)) as dag:
    follow_up(config, approved_change(config, "exclude"))

add_form(dag, making | LIFTING | form(config, LiftOptions, without=making) | APPROVAL)
