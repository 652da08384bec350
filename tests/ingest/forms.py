"""One table, saved in each of the ways that people and programs save it."""

import csv
import gzip
import io
import json
import re
from datetime import datetime, timedelta, timezone

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq


def as_csv(rows, separator=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, lineterminator="\n", **options).writerows(
        [str(cell).lower() if isinstance(cell, bool) else cell for cell in row] for row in rows
    )
    return out.getvalue()


def as_json_lines(rows):
    records = (
        {key: cell for key, cell in zip(rows[0], row, strict=True) if cell is not None}
        for row in rows[1:]
    )
    return "".join(json.dumps(record, default=str) + "\n" for record in records)


def as_parquet(rows):
    out = io.BytesIO()
    pq.write_table(pa.table({column[0]: column[1:] for column in zip(*rows, strict=True)}), out)
    return out.getvalue()


def as_workbook(*sheets):
    workbook, out = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    workbook.save(out)
    return out.getvalue()


def zstd(text):
    return pa.compress(text.encode(), "zstd", asbytes=True)


def respelled(rows, kind, spell):
    return [rows[0], *([spell(c) if type(c) is kind else c for c in row] for row in rows[1:])]


def _keywords_shouted(cell):
    keywords = {"treatment", "control", "impression", "near_impression", "conversion", "yes", "no"}
    return f" {cell.upper()} " if cell in keywords else cell


def _european(number):
    return f"{number:,}".translate(str.maketrans(",.", ".,"))


def _times(spell):
    return lambda rows: as_csv(respelled(rows, datetime, spell))


def _epoch(per_second):
    return _times(lambda time: int((time - datetime(1970, 1, 1)).total_seconds()) * per_second)


def _in_india(time):
    return (time + timedelta(hours=5.5)).replace(tzinfo=timezone(timedelta(hours=5.5))).isoformat()


FORMS = {
    "tabs.tsv": lambda rows: as_csv(rows, "\t"),
    "semicolons.csv": lambda rows: as_csv(rows, ";"),
    "bars.txt": lambda rows: as_csv(rows, "|"),
    "sep-line.csv": lambda rows: "sep=;\n" + as_csv(rows, ";"),
    "quoted.csv": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL),
    "spaced.csv": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "gzip.csv.gz": lambda rows: gzip.compress(as_csv(rows).encode()),
    "gzip-unmarked.csv": lambda rows: gzip.compress(as_csv(rows).encode()),
    "zstd.csv.zst": lambda rows: zstd(as_csv(rows)),
    "lines.jsonl": as_json_lines,
    "lines.jsonl.zst": lambda rows: zstd(as_json_lines(rows)),
    "lines.jsonl.gz": lambda rows: gzip.compress(as_json_lines(rows).encode()),
    "typed.parquet": as_parquet,
    "floats.parquet": lambda rows: as_parquet(respelled(rows, int, float)),
    "typed.parquet.gz": lambda rows: gzip.compress(as_parquet(rows)),
    "book.xlsx": lambda rows: as_workbook([["Notes"], ["None"]], [["Export"], [], *rows]),
    "bom.csv": lambda rows: as_csv(rows).encode("utf-8-sig"),
    "utf16.txt": lambda rows: as_csv(rows, "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows.csv": lambda rows: as_csv(rows).encode("cp1252"),
    "decomposed.csv": lambda rows: as_csv(rows).replace("é", "e\u0301", 1),
    "cr.csv": lambda rows: as_csv(rows).replace("\n", "\r"),
    "mixed-ends.csv": lambda rows: as_csv(rows).replace("\n", "\r\n", 3),
    "no-last-end.csv": lambda rows: as_csv(rows).rstrip(),
    "title.csv": lambda rows: 'Export, "March"\nMade by:,the team\n\n' + as_csv(rows),
    "empty-rows.csv": lambda rows: as_csv([*rows[:3], [], [" "], *rows[3:], [""] * len(rows[0])]),
    "trailing-separators.csv": lambda rows: as_csv([rows[0], *([*r, ""] for r in rows[1:])]),
    "header-words.csv": lambda rows: as_csv(
        [[re.sub("_", " ", header).title() + " " for header in rows[0]], *rows[1:]]
    ),
    "reversed.csv": lambda rows: as_csv(row[::-1] for row in rows),
    "keywords.csv": lambda rows: as_csv(respelled(rows, str, _keywords_shouted)),
    "booleans.csv": lambda rows: as_csv(respelled(rows, bool, lambda flag: str(flag).upper())),
    "whole-floats.csv": lambda rows: as_csv(respelled(rows, int, float)),
    "decimal-commas.csv": lambda rows: as_csv(respelled(rows, float, _european), ";"),
    "thousands.csv": lambda rows: as_csv(respelled(rows, float, "{:,}".format)),
    "it's [1] *?.csv": as_csv,
}
TIME_FORMS = {
    "offsets.csv": _times(_in_india),
    "epoch-s.csv": _epoch(1),
    "epoch-ms.csv": _epoch(10**3),
    "epoch-us.csv": _epoch(10**6),
    "day-first.csv": _times("{:%d/%m/%Y %H:%M:%S}".format),
    "month-first.csv": _times("{:%m/%d/%Y %I:%M:%S %p}".format),
    "month-names.csv": _times("{:%d %b %Y %H:%M:%S}".format),
}


def save(folder, name, content):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
