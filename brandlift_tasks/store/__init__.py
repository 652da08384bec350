"""The append-only store: data under unique names, then the small records that commit it."""
