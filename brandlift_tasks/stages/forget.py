"""Retract a landing file from later runs, or take the retraction back."""

from pathlib import Path

from brandlift_tasks.config.workspace import Workspace
from brandlift_tasks.errors import InputError, suggest
from brandlift_tasks.stages.landing import LandedFile, digest_of, list_source
from brandlift_tasks.store.catalog import FileVersion, commit_versions, read_catalog
from brandlift_tasks.store.files import new_id


def forget(workspace: Workspace, given: list[str], *, undo: bool = False) -> list[str]:
    """Each file is named as messages name it, by its path, or by the end of its path if unique.

    A forgotten file that stays in landing is left out until its content changes.
    """
    history = read_catalog(workspace.store)
    known = {key: versions[-1] for key, versions in history.items()}
    landed: dict[tuple[str, str], LandedFile] = {}
    for name, source in workspace.sources.items():
        for path, file in list_source(workspace, name).items():
            landed[name, path] = file
            unseen = FileVersion(
                source=name, table=source.table, origin=source.path, path=path, seen=""
            )
            known[name, path] = known.get((name, path), unseen).model_copy(
                update={"origin": source.path}
            )

    records = []
    for key in dict.fromkeys(key for text in given for key in _matches(workspace, text, known)):
        version = known[key].model_copy(update={"state": "forgotten"})
        if undo:
            parsed = [earlier for earlier in history.get(key, []) if earlier.state == "parsed"]
            unbanned = version.model_copy(update={"digest": "", "fingerprint": ""})
            version = parsed[-1] if parsed else unbanned
        elif key in landed:
            with landed[key].opened() as copy:
                content = {"digest": digest_of(copy), "fingerprint": landed[key].fingerprint}
            version = version.model_copy(update=content)
        records.append(version.model_copy(update={"seen": new_id()}))
    commit_versions(workspace.store, records)
    return sorted({record.name for record in records})


def _matches(
    workspace: Workspace, text: str, known: dict[tuple[str, str], FileVersion]
) -> list[tuple[str, str]]:
    locations = {key: workspace.locate(version.name) for key, version in known.items()}
    exact = {workspace.locate(text), str(Path(text).parent.resolve() / Path(text).name)}
    found = [key for key, location in locations.items() if location in exact] or [
        key for key, location in locations.items() if location.endswith(f"/{text}")
    ]
    names = sorted({known[key].name for key in found})
    if not names:
        nearest = suggest(text, (version.name for version in known.values()))
        raise InputError(f"{text} is in no source and was never ingested. {nearest}")
    if len(names) > 1:
        raise InputError(f"{text} could be {' or '.join(names[:3])}. Give more of its path.")
    return found
