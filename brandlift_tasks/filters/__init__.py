"""From stored logs to the rows that an estimator takes, in DuckDB, counting what is removed."""
