"""What the DAGs are made of, and an embedded Airflow to run them on."""

INGEST_DAG = "puffer_ingest"
