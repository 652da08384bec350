"""Which studies are late or stale, judged from the store, so that a run that never began shows."""

from dataclasses import dataclass
from datetime import date, datetime, timedelta

from brandlift_tasks.config.studies import STUDY_MODELS, Kind
from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.durations import parse_duration
from brandlift_tasks.store.outcomes import read_outcomes

DAY = timedelta(days=1)
# A study with no outcome in this long is taken as newly added, and waits for its first run.
MEMORY = timedelta(days=30)


@dataclass(frozen=True)
class Freshness:
    """`late` studies have no outcome from `late_day` on, and `stale` ones no published result
    from `stale_day` on."""

    late_day: date
    late: dict[Kind, list[str]]
    stale_day: date
    stale: list[str]


def freshness(workspace: Workspace, now: datetime) -> Freshness:
    def last_day_ended_before(duration: str) -> date:
        return (now - parse_duration(duration)).astimezone(workspace.zone).date() - DAY

    late_day = last_day_ended_before(workspace.settings.alerts.late_after)
    stale_day = last_day_ended_before(workspace.settings.alerts.stale_after)
    outcomes = read_outcomes(workspace.store, min(late_day, stale_day) - MEMORY)
    known = set(outcomes["study"])
    ended = set(outcomes["study"][outcomes["date"] >= late_day])
    started = set(outcomes["study"][outcomes["date"] < late_day])
    fresh = set(outcomes["study"][outcomes["served"] & (outcomes["date"] >= stale_day)])
    late = {}
    stale: list[str] = []
    for kind in STUDY_MODELS:
        due = workspace.due(kind, late_day).keys()
        # Where the day's run has ended for some, a study added since then is not late.
        late[kind] = sorted((due & started if due & ended else due) - ended)
        stale += (workspace.due(kind, stale_day).keys() & known) - fresh
    return Freshness(late_day, late, stale_day, sorted(stale))
