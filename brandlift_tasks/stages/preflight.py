"""Find what would stop a run, from the study files and the landing files' headers alone."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from brandlift_tasks.config.sources import KIND_TABLES
from brandlift_tasks.config.workspace import BrokenStudy, Workspace
from brandlift_tasks.errors import BrandliftError, suggest
from brandlift_tasks.ingest import check_header
from brandlift_tasks.stages.landing import exists, list_source
from brandlift_tasks.stages.sync import is_forgotten
from brandlift_tasks.store.catalog import read_catalog
from brandlift_tasks.store.inventory import reads, tables_for


def problems(workspace: Workspace) -> Iterator[str]:
    history = read_catalog(workspace.store)
    columns: dict[str, set[str]] = defaultdict(set)
    for (name, _), earlier in history.items():
        columns[name].update(earlier[-1].columns)
    for name, source in workspace.sources.items():
        if name in workspace.settings.sources and not exists(workspace, source.path):
            yield f"The source {name} has nothing at {source.path}. Correct its `path`."
        parse_key = source.parse_key(workspace.zone.key)
        for path, file in list_source(workspace, name).items():
            if versions := history.get((name, path)):
                known = versions[-1]
                parsed = (known.fingerprint, known.parse_key) == (file.fingerprint, parse_key)
                if parsed or is_forgotten(known, file):
                    continue
            try:
                with file.opened() as copy:
                    columns[name].update(check_header(copy, source, name=file.name))
            except BrandliftError as error:
                yield str(error)

    for entry in sorted((workspace.root / "landing").glob("[!.]*")):
        roots = [Path(workspace.locate(source.path)) for source in workspace.sources.values()]
        is_read = any(entry.is_relative_to(root) or root.is_relative_to(entry) for root in roots)
        if not is_read and (entry.is_file() or any(entry.glob("[!.]*"))):
            yield (
                f"No source reads landing/{entry.name}. Move it into a table's folder, or add a "
                f"source. {suggest(entry.name, workspace.sources)}"
            )

    for name, study in workspace.studies().items():
        if isinstance(study, BrokenStudy):
            yield study.error
            continue
        by_table: dict[str, set[str]] = defaultdict(set)
        for source_name, source in workspace.sources.items():
            if reads(study, source_name):
                by_table[source.table] |= columns[source_name] - {"row_hash"}
        # Before its first files land, a study's columns cannot be judged.
        for column in study.columns if by_table[KIND_TABLES[study.kind][0]] else ():
            tables = tables_for(study, column)
            known_columns = sorted(set().union(*(by_table[table] for table in tables)))
            if column not in known_columns:
                yield (
                    f"studies/{name}.toml: {column!r} is not in {' or '.join(tables)}. "
                    f"{suggest(column, known_columns)}"
                )
