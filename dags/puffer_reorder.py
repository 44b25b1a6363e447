"""Gives releases another priority, once a person has approved the preview."""

from airflow.sdk import DAG

from puffer_core.airflow.config import load_config
from puffer_core.airflow.forms import add_form, form
from puffer_core.airflow.plugin.links import link_to_release
from puffer_core.airflow.scheduling import dag_defaults
from puffer_core.airflow.tasks.approval import APPROVAL, approved_change
from puffer_core.airflow.tasks.follow_up import follow_up
from puffer_core.options import ReorderOptions

config = load_config()

with DAG("puffer_reorder", description=__doc__, **dag_defaults(config)) as dag:
    follow_up(config, approved_change(config, "reorder"))
    link_to_release(dag)

add_form(dag, form(config, ReorderOptions) | APPROVAL)
