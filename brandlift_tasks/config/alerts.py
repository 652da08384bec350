"""The `[alerts]` table of brandlift.toml."""

from brandlift_tasks.config.reading import Model


class Alerts(Model):
    pass
