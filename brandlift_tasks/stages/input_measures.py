"""What the ingest gate checks for each study, from the manifest's counts alone."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from statistics import median

from brandlift_tasks.config.sources import KIND_TABLES
from brandlift_tasks.config.studies import Kind, LiftStudy, Study
from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.errors import suggest
from brandlift_tasks.gates.checks import Measurement
from brandlift_tasks.stages.landing import missing_markers
from brandlift_tasks.store.catalog import Manifest
from brandlift_tasks.store.inventory import Inventory, Share, days_read, reads, tables_for

# Below this many rows a day, a fall of 80% could be chance.
MIN_USUAL_ROWS = 100
# A file with this many rows set aside is judged alone, so that good files cannot dilute it.
MIN_REJECTS_ALONE = 100
DAY = timedelta(days=1)


class InputMeasures:
    def __init__(self, workspace: Workspace, manifest: Manifest, kind: Kind, day: date) -> None:
        self.workspace, self.manifest, self.day = workspace, manifest, day
        self.tables = KIND_TABLES[kind]
        self.inventory = Inventory(workspace.store, manifest.files)
        self.some_unowned = any("advertiser_id" not in file.columns for file in manifest.files)
        self.absent_markers = missing_markers(workspace, day, self.tables)

    def of(self, study: Study, shares: Mapping[str, Share]) -> Measurement:
        measurement = Measurement()
        for check, problems in self._problems(study, shares).items():
            measurement.count(check, problems)
        self._rejected(study, measurement)
        self._anonymous(shares, measurement)
        self._volume(study, shares, measurement)
        return measurement

    def _problems(self, study: Study, shares: Mapping[str, Share]) -> dict[str, list[str]]:
        main = self.tables[0]
        unreadable = [f.message for f in self.manifest.unreadable if reads(study, f.source)]
        gone = []
        for file in self.manifest.missing:
            first, last = days_read(study, file.table, self.day)
            # New settings may move a file's rows into the next or the previous day.
            if reads(study, file.source) and file.overlaps(
                max(first, date.min + DAY) - DAY, last + DAY
            ):
                gone.append(file.name)
        return {
            "unreadable_file": unreadable,
            "missing_original": gone,
            "incomplete_source": [
                marker
                for source, marker in self.absent_markers.items()
                if reads(study, source)
                and self.day <= days_read(study, self.workspace.sources[source].table, self.day)[1]
            ],
            "missing_table": (
                [] if shares[main].rows or unreadable or gone else [self._no_rows(study, main)]
            ),
            "missing_column": (
                [*missing_columns(study, shares), *self._unowned(study)]
                if shares[main].rows
                else []
            ),
        }

    def _unowned(self, study: Study) -> list[str]:
        """Events with no advertiser column may be this study's, and would be left out unseen."""
        if isinstance(study, LiftStudy) or not (study.advertiser and self.some_unowned):
            return []
        files = self.inventory.share(study, "events", self.day, every_key=True).files
        return [
            f"'advertiser_id' is not in {f.name}" for f in files if "advertiser_id" not in f.columns
        ]

    def overwritten_days(self, study: Study, shares: Mapping[str, Share]) -> list[str]:
        """Warnings of days that went when an export reused a file's name."""
        lost: dict[str, date] = {}
        for file in self.manifest.overwritten:
            first, last = days_read(study, file.table, self.day)
            share, day = shares[file.table], file.first_day
            is_read = any(file.name == own.name for own in share.files)
            if is_read and day and first <= day <= last and day not in share.daily:
                lost[file.name] = min(day, lost.get(file.name, day))
        return [
            f"{name} had rows for {day} before it was overwritten, and the study now has none "
            "for that day. A changed file replaces the old one: give each delivery its own name."
            for name, day in lost.items()
        ]

    def _no_rows(self, study: Study, table: str) -> str:
        first, last = days_read(study, table, self.day)
        wanted = study.campaigns if isinstance(study, LiftStudy) else [study.advertiser]
        others = self.inventory.share(study, table, self.day, every_key=True).keys
        if not others:
            return f"no {table} from {first} to {last}"
        nearest = suggest(str(wanted[0]), sorted(others))
        return f"no {table} for {', '.join(map(str, wanted))}. {nearest}"

    def _rejected(self, study: Study, measurement: Measurement) -> None:
        # A row that cannot be read has no campaign, so every study of those days answers for it.
        worst, rejected, damaged = 0.0, 0, []
        for table in {file.table for file in self.manifest.files if file.rejected}:
            span = days_read(study, table, self.day)
            files = [
                file
                for file in self.manifest.files
                if file.table == table and reads(study, file.source) and file.overlaps(*span)
            ]
            groups = [files, *([file] for file in files if file.rejected >= MIN_REJECTS_ALONE)]
            for group in groups:
                lost = sum(file.rejected for file in group)
                worst = max(worst, lost / max(1, lost + sum(file.rows for file in group)))
            rejected += sum(file.rejected for file in files)
            damaged += [file for file in files if file.rejected]
        measurement.values |= {"rejected_share": worst, "rejected_rows": rejected}
        if damaged:
            file = max(damaged, key=lambda file: (file.rejected, file.name))
            reason = max(file.reasons, key=file.reasons.__getitem__, default="unreadable")
            measurement.details["rejected_share"] = (
                f"{rejected} in all; {file.rejected} in {file.name}, mostly {reason}; "
                f"listed in the store at {file.rejects}"
            )

    @staticmethod
    def _anonymous(shares: Mapping[str, Share], measurement: Measurement) -> None:
        table = max(shares, key=lambda t: shares[t].anonymous / max(1, shares[t].rows))
        share = shares[table]
        measurement.set("anonymous_share", share.anonymous / max(1, share.rows), f"in {table}")
        measurement.values["anonymous_rows"] = share.anonymous

    def _volume(self, study: Study, shares: Mapping[str, Share], measurement: Measurement) -> None:
        first, last = study.exposure_days(self.day)
        days = [first + n * DAY for n in range((last - first).days + 1)]
        main = self.tables[0]
        collapse, detail = 0.0, ""
        if last == self.day and (own := _fall(shares[main].daily, days))[0]:
            whole = self.inventory.share(study, main, self.day, every_key=True)
            collapse, detail = min(own, _fall(whole.daily, days))
        measurement.set("volume_collapse", collapse, f"{main}: {detail}" if detail else "")
        fall, detail, table = max(
            (*_fall(share.daily, days[:count]), table)
            for table, share in shares.items()
            if table != "users"
            for count in range(1, len(days) + 1)
        )
        measurement.set("study_volume", fall, f"{table}: {detail}" if detail else "")


def _fall(daily: Mapping[date, int], days: Sequence[date]) -> tuple[float, str]:
    """How far the last day's rows are below the median of the week before it."""
    before = [daily.get(day, 0) for day in days[-8:-1]]
    usual, rows = median(before or [0]), daily.get(days[-1], 0)
    if usual < MIN_USUAL_ROWS or rows >= usual:
        return 0.0, ""
    return 1 - rows / usual, f"{rows:,} rows on {days[-1]}, usually {usual:,.0f}"


def missing_columns(study: Study, shares: Mapping[str, Share]) -> Iterator[str]:
    """A column that was never stored is not a missing value, so every file must have it."""
    stored = {table: share.columns for table, share in shares.items()}
    optional = [name for name in ("served",) if name in stored.get("impressions", ())]
    for column in (*study.columns, *optional):
        tables = tables_for(study, column)
        holders = [table for table in tables if column in stored[table]]
        if not holders:
            known = sorted(set().union(*(stored[table] for table in tables)) - {"row_hash"})
            yield f"{column!r} is not in {' or '.join(tables)}. {suggest(column, known)}"
            continue
        files = shares[holders[-1]].files
        if holders[-1] == "users":
            # Each source of users may bring columns of its own.
            sources = {file.source for file in files if column in file.columns}
            files = [file for file in files if file.source in sources]
        if lacking := [file.name for file in files if column not in file.columns]:
            more = f" and {len(lacking) - 1} more" if len(lacking) > 1 else ""
            yield f"{column!r} is not in {lacking[0]}{more}"
    advertisers = shares["events"].keys - {""} if "events" in shares else ()
    if len(advertisers) > 1:
        yield f"the log has {len(advertisers)} advertisers, so the study needs `advertiser`"
