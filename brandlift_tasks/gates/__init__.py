"""Gates: run a Great Expectations suite over one row a study, and say which studies fail."""
