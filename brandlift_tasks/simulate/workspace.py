"""Write simulated studies as a workspace: study files, a landing file a day, and the truth."""

import json
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from brandlift_tasks import sql
from brandlift_tasks.simulate.logs import BRAND, QUESTIONS, Campaign, Tables, simulate_logs

FileFormat = Literal["csv.gz", "parquet"]
TRUTH_FILE = "truth.json"
ATTRIBUTION_STUDY = "acme-display"
_EFFECTS = {"acme-spring": 0.35, "acme-video": 0.15, "acme-no-effect": 0.0}
_WINDOW_DAYS = 7
_USERS_PER_FILE = 2_000_000


def demo_campaigns(count: int, users: int, start: date, days: int, seed: int) -> list[Campaign]:
    """Campaigns with a large effect, a small one and none, in turn."""
    kinds = list(_EFFECTS.items())
    campaigns = []
    for number in range(count):
        name, effect = kinds[number % len(kinds)]
        name += f"-{number:04}" if count > len(kinds) else ""
        campaigns.append(Campaign(name, users, effect, start, days, seed))
    return campaigns


def study_text(campaign: Campaign) -> str:
    questions = "".join(f'\n[questions.{name}]\npositive = ["{BRAND}"]\n' for name in QUESTIONS)
    return f"""kind = "lift"
campaigns = ["{campaign.id}"]
start = {campaign.start}
end = {campaign.end}
treatment_share = {campaign.treatment_share}
spend = {campaign.users // 40}
covariates = ["age", "gender", "device", "log1p(other_ads)"]
slices = ["age", "gender", "frequency"]
{questions}"""


def land(root: Path, tables: Tables, part: str = "0", form: FileFormat = "csv.gz") -> None:
    """Write each table into its landing folder, a file a day where it has times."""
    connection = sql.connect()
    for name, table in tables.items():
        folder = root / "landing" / name
        folder.mkdir(parents=True, exist_ok=True)
        if "time" in table:
            by_day = table.groupby(table["time"].dt.floor("D"))
            files = ((f"{day:%Y-%m-%d}-{part}", rows) for day, rows in by_day)
        else:
            files = ((f"{name}-{part}", rows) for rows in [table])
        for stem, rows in files:
            connection.register("day_rows", rows)
            connection.execute(f"COPY day_rows TO {sql.literal(folder / f'{stem}.{form}')}")


def write_lift_studies(
    root: Path, campaigns: Sequence[Campaign], form: FileFormat = "csv.gz"
) -> dict[str, Any]:
    """Returns each study's truth."""
    truth: dict[str, Any] = {}
    remaining = iter(campaigns)
    per_file = max(1, _USERS_PER_FILE // max((c.users for c in campaigns), default=1))
    while group := [simulate_logs(campaign) for campaign in islice(remaining, per_file)]:
        tables = {
            name: pd.concat([study.tables[name] for study in group], ignore_index=True)
            for name in group[0].tables
        }
        land(root, tables, str(len(truth) // per_file), form)
        for study in group:
            _write_study(root, study.campaign.name, study_text(study.campaign))
            truth[study.campaign.name] = study.truth
    return truth


def write_attribution_study(
    root: Path, users: int, start: date, days: int, seed: int, form: FileFormat = "csv.gz"
) -> dict[str, Any]:
    from brandlift_tasks.simulate.paths import simulate_paths

    midnight = datetime.combine(start, time())
    window = f"{_WINDOW_DAYS}d"
    log = simulate_paths(
        users=users, seed=seed, start=midnight, days=days, window=window, days_after=_WINDOW_DAYS
    )
    land(root, {"events": log.events}, form=form)
    end = start + timedelta(days=days - 1)
    text = f'kind = "attribution"\nstart = {start}\nend = {end}\nwindow = "{window}"\n'
    _write_study(root, ATTRIBUTION_STUDY, text)
    return {ATTRIBUTION_STUDY: log.truth}


def _write_study(root: Path, name: str, text: str) -> None:
    (root / "studies").mkdir(parents=True, exist_ok=True)
    (root / "studies" / f"{name}.toml").write_text(text)


def write_truth(root: Path, truth: dict[str, Any]) -> None:
    (root / TRUTH_FILE).write_text(json.dumps(truth, indent=1, default=float))


def read_truth(root: Path) -> dict[str, Any]:
    return json.loads((root / TRUTH_FILE).read_text())
