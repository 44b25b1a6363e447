"""What the DAGs are made of, and an embedded Airflow to run them on.

The files in dags/ wire up the tasks of `tasks`. A task learns its corpus and options from `runs`, fails
through `errors`, and reports through `notes`. `watch` and `landing` are the watcher, and `plugin` is the
Corpus page.
"""

INGEST_DAG = "puffer_ingest"
