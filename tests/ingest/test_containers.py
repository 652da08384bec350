import gzip
import random
from datetime import UTC, datetime

import pytest

from brandlift_tasks.errors import InputError
from brandlift_tasks.ingest import streams
from brandlift_tasks.limits import MAX_COLUMNS, MAX_LINE_BYTES
from tests.ingest.forms import as_csv, as_json_lines, as_parquet, as_workbook, zstd

HEADER = ["time", "user_id", "event"]
ROWS = [HEADER, *(["2026-03-01 10:00:00", f"u{i:04}", "impression"] for i in range(200))]
LOG = as_csv(ROWS)

REFUSED = {
    "cut gzip": (gzip.compress(LOG.encode())[:-3], "half-written"),
    "bad checksum": (gzip.compress(LOG.encode())[:-8] + bytes(8), "damaged"),
    "cut zstd": (zstd(LOG)[:-2], "half-written"),
    "cut parquet": (as_parquet(ROWS)[:-20], "half-written"),
    "cut workbook": (as_workbook(ROWS)[:-200], "half-written"),
    "cut json": (as_json_lines(ROWS)[:-5], "last line, 200, stops short"),
    "cut row": (LOG[:-14], r"last line \(201\) stops short"),
    "cut label": (LOG[:-4], "half-written"),
    "cut id": (as_csv([t, e, u] for t, u, e in ROWS)[:-2], "half-written"),
    "cut quote": (LOG + '2026-03-01,u,"impression', "line 202: a quote opens"),
    "cut character": ((LOG + "2026-03-01,é,é").encode()[:-1], "not all utf-8"),
    "empty": (b"", "is empty"),
    "blank": ("\ufeff\n , \n", "is empty"),
    "empty gzip": (gzip.compress(b""), "is empty"),
    "avro": (b"Obj\x01\x04", "Avro"),
    "json array": ('[{"time": 1}]', "one JSON array"),
    "web page": ("<!DOCTYPE html>\n<html>", "HTML"),
    "binary": (random.Random(0).randbytes(999), "not a table"),
    "long line": (LOG + "x" * (MAX_LINE_BYTES + 1) + "\n" + LOG, "2,000,000 bytes"),
    "wide": (",".join(HEADER + [f"c{i}" for i in range(MAX_COLUMNS)]), "limit is 2,000"),
    "two sheets": (as_workbook(ROWS[:3], ROWS[:4]), "several sheets"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_file_that_cannot_be_read_is_named_with_its_cause(land, case):
    content, cause = REFUSED[case]
    with pytest.raises(InputError, match=rf"^log\.csv.*{cause}"):
        land(content)


def test_a_cut_far_into_a_file_is_found_and_the_connection_survives(land, tmp_path):
    with pytest.raises(InputError, match="half-written"):
        land(zstd(as_csv([HEADER, *ROWS[1:] * 700]))[:-2])
    assert list(tmp_path.rglob("*.parquet")) == []
    assert land(LOG).summary.rows == 200


def test_the_widest_file_allowed_is_read(land):
    names = [f"c{i}" for i in range(MAX_COLUMNS - 3)]
    assert land(as_csv([HEADER + names, ROWS[1] + names]), keep=["c7"]).columns["c7"] == ["c7"]


def test_a_sheet_an_encoding_and_a_separator_can_be_named(land):
    assert land(as_workbook(ROWS[:3], ROWS[:4]), sheet="Sheet2").summary.rows == 3
    log = as_csv([HEADER, ["2026-03-01", "u", "показ"]], "~").encode("cp1251")
    assert land(log, encoding="cp1251", separator="~").columns["event"] == ["показ"]


def test_accents_that_first_come_late_are_still_utf8(land):
    log = as_csv([HEADER, *ROWS[1:] * 200, ["2026-03-02", "u", "café"]])
    assert land(log).columns["event"][-1] == "café"


def test_rows_that_a_stray_quote_swallows_are_all_counted(land):
    lines = LOG.splitlines()
    lines[3] = lines[3].replace("impression", '"impression')
    lines[6] += '"'
    found = land("\n".join(lines) + "\n")
    assert [row["line"] for row in found.rejects] == [4, 5, 6, 7]
    assert found.summary.rows == 196


@pytest.mark.parametrize("seed", range(5))
def test_block_ends_change_neither_rows_nor_lines(land, monkeypatch, seed):
    draw = random.Random(seed)
    rows, bad_lines, line = [[*HEADER, "note"]], [], 2
    for i in range(60):
        note = "x" + "".join(draw.choices('ab"\n\n é', k=draw.randrange(12))) + "x"
        is_bad = i % 7 == 3
        rows.append(["never" if is_bad else f"2026-03-01 10:00:{i:02}", f"u{i}", "x", note])
        bad_lines += [line] * is_bad
        line += 1 + note.count("\n")
    monkeypatch.setattr(streams, "BLOCK_CHARACTERS", 25 + 40 * seed)
    found = land(as_csv(rows))
    assert found.columns["note"] == [row[3] for row in rows[1:] if row[0] != "never"]
    assert [row["line"] for row in found.rejects] == bad_lines


def test_json_lines_may_differ_in_keys_and_types(land):
    found = land(
        '{"time": 1772359200, "user_id": 18446744073709551615, "event": "a"}\n'
        "\n"
        "[1]\n"
        '{"time": "2026-03-02", "User ID": "007", "event": "b", "a/b.\\"c\'": 1.5}\n'
    )
    assert found.columns["user_id"] == ["18446744073709551615", "007"]
    assert found.columns["a_b_c"] == [None, "1.5"]
    assert [(row["line"], row["reason"]) for row in found.rejects] == [(3, "not a JSON object")]


def test_typed_times_keep_their_zone_and_large_floats_are_not_ids(land):
    time = datetime(2026, 3, 1, 12, tzinfo=UTC)
    rows = [HEADER, [time, 9e15, "a"], [time, 2.0**53, "a"], [time, 1e18, "a"]]
    found = land(as_parquet(rows), timezone="Asia/Tokyo")
    assert found.columns["time"] == [datetime(2026, 3, 1, 12)]
    assert found.columns["user_id"] == ["9000000000000000"]
    assert [row["line"] for row in found.rejects] == [2, 3]
