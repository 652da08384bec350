"""One module a DAG task. A stage reads the store, calls the statistics and writes the store."""
