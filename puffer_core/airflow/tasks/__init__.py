"""The tasks that the DAGs wire together. Each imports the engine only when it runs."""
