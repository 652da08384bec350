"""Finds the header among a file's first rows, and matches names to its columns."""

import re
from collections.abc import Collection, Iterable, Sequence
from os.path import commonprefix
from statistics import median_low

from brandlift_tasks.errors import InputError, suggest
from brandlift_tasks.ingest.cells import tidy
from brandlift_tasks.ingest.grid import Column
from brandlift_tasks.ingest.settings import name_key

SAMPLE_ROWS = 60

Rows = Sequence[Sequence[str]]


def find_header(rows: Rows, wanted: Collection[str], name: str) -> tuple[list[Column], int, bool]:
    """The columns, the index of the first row of data, and whether this is a survey export.

    The header is the first row with the most `wanted` names. Without any, it is the first row
    about as full as the data, which passes over titles and export details.
    """
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    if not any(filled):
        raise InputError(f"{name} is empty. Export it again, or remove it.")
    keys = {name_key(header) for header in wanted} - {""}
    hits = []
    for row in rows:
        hits.append(len(keys.intersection(map(name_key, row))) if keys else 0)
        if hits[-1] > max(1, len(keys) // 2) or _is_surveymonkey(row):
            break
    if _is_surveymonkey(rows[len(hits) - 1]):
        at = len(hits) - 1
    elif max(hits):
        at = max(range(len(hits)), key=lambda i: (hits[i], hits[i] == 1 and filled[i] > 2))
    else:
        counts = [count for count in filled if count]
        usual = median_low(counts[len(counts) // 2 :])
        # An index that pandas or R wrote has no name.
        at = next(i for i, n in enumerate(filled) if n and n + (not rows[i][0].strip()) >= usual)

    first, second, third = ([tidy(cell) for cell in row] for row in [*rows[at:], [], []][:3])
    names_choices = "" in first or any(cell.endswith("Response") for cell in second)
    if _is_surveymonkey(first) and names_choices and any(second) and not second[0]:
        return _surveymonkey(first, second), at + 2, True
    if any("ImportId" in cell for cell in third):
        return _qualtrics(first, second, third), at + 3, True
    if any(name_key(cell) == "responseid" for cell in second):
        return _qualtrics(first, second, []), at + 2, True
    if any("ImportId" in cell for cell in second) or (at and "V1" in rows[at - 1][:1]):
        # The row of labels had more of the wanted names than the row of ids above it.
        has_ids = any("ImportId" in cell for cell in second)
        ids = [tidy(cell) for cell in rows[at - 1]] if at else first
        return _qualtrics(ids, first, second if has_ids else []), at + 1 + has_ids, True
    return [Column(header) for header in first], at + 1, False


def _is_surveymonkey(row: Sequence[str]) -> bool:
    return bool(row) and name_key(row[0]) == "respondentid"


def _padded(row: list[str], width: int) -> list[str]:
    return (row + [""] * width)[:width]


def _surveymonkey(questions: list[str], choices: list[str]) -> list[Column]:
    """A question heads its first column only; the row below names each column's choice."""
    width = max(len(questions), len(choices))
    questions, choices = _padded(questions, width + 1), _padded(choices, width + 1)
    columns, question = [], ""
    for i in range(width):
        question = questions[i] or question
        if choices[i] and not (questions[i] and (questions[i + 1] or not choices[i + 1])):
            columns.append(Column(f"{question} - {choices[i]}", question, choices[i]))
        else:
            columns.append(Column(questions[i]))
    return columns


def _qualtrics(ids: list[str], labels: list[str], imports: list[str]) -> list[Column]:
    """Q3_2, labelled "Which brands? - Acme", is the choice Acme of the question Q3."""
    columns = []
    width = len(ids)
    for id_, label, details in zip(
        ids, _padded(labels, width), _padded(imports, width), strict=True
    ):
        zone = re.search(r'"timeZone":\s*"([^"]+)"', details)
        if re.fullmatch(r"V\d+", id_):  # The legacy form numbers its own columns.
            columns.append(Column(label))
        elif part := re.fullmatch(r"(.+)_\d+", id_):
            columns.append(Column(id_, part[1], label))
        else:
            columns.append(Column(id_, zone=zone[1] if zone else None))
    return [_without_stem(column, columns) if column.question else column for column in columns]


def _without_stem(column: Column, columns: list[Column]) -> Column:
    """The question's text is what its labels share, since a choice may hold a dash of its own."""
    labels = [other.choice for other in columns if other.question == column.question]
    shared = commonprefix(labels)  # noqa: RUF071 (labels, not paths)
    stem, dash, _ = shared.rpartition(" - " if " - " in shared else "-")
    return column._replace(choice=column.choice[len(stem + dash) :].strip() or column.header)


def positions(columns: Sequence[Column], header: str, *, exact_first: bool = True) -> list[int]:
    """The columns so named: exactly if any is, else ignoring case and punctuation."""
    exact = [i for i, column in enumerate(columns) if exact_first and column.header == header]
    key = name_key(header)
    return exact or [i for i, c in enumerate(columns) if key and name_key(c.header) == key]


def no_column(name: str, header: str, columns: Iterable[Column], fix: str = "") -> InputError:
    headers = [column.header for column in columns if column.header]
    # A file with no header row has a user's id where a name should be.
    if any(re.match(r"[-+]?\d[\d.,]*$|\d+[-/.]\w+[-/.]\d|\{", cell) for cell in headers):
        hint = "Its first row looks like data: start it with a row of names."
    else:
        hint = suggest(header, [h[:80] for h in headers if not re.search(r"\d.*\d.*\d|@", h)])
    return InputError(f"{name} has no column {header!r}. {hint} {fix}".strip())
