from collections import Counter

import pyarrow.parquet as pq
import pytest

from brandlift_tasks.errors import ConfigError, InputError
from brandlift_tasks.ingest import read_events
from tests.ingest.forms import save

LOG = "time,user_id,event,event_id\n" + "".join(f"2026-03-01,u,x,{i}\n" for i in range(150))


def events(path, **options):
    with read_events(path, **{"columns": {}, **options}) as parsed:
        found = Counter(pq.read_table(parsed.path)["event"].to_pylist())
    assert not parsed.path.exists()
    return found


def test_rows_delivered_twice_count_once_and_a_win_beats_its_loss_notice(tmp_path, caplog):
    log = LOG + "2026-03-01,u,x,7\n2026-03-01,v,near_impression,a\n2026-03-01,v,impression,a\n"
    assert events(save(tmp_path, "log.csv", log)) == {"x": 150, "impression": 1}
    assert "count once (2)" in caplog.text


def test_a_few_unreadable_rows_are_named_and_many_are_refused(tmp_path, caplog):
    assert events(save(tmp_path, "log.csv", LOG + "soon,u,x,\n")) == {"x": 150}
    assert "time is not a date and time (line 152)" in caplog.text
    with pytest.raises(InputError, match=r"7 of 157 rows .*156 and 2 more"):
        events(save(tmp_path, "log.csv", LOG + "soon,u,x,\n" * 7))


def test_a_wrong_option_is_a_config_error(tmp_path):
    with pytest.raises(ConfigError, match="timezone: 'Paris' is not a time zone"):
        events(save(tmp_path, "log.csv", LOG), timezone="Paris")


def test_the_published_conversions_survive(shared_data):
    columns = {"user_id": "customer_id", "event": "interaction", "channel": "channel"}
    found = events(shared_data / "cookie_paths.csv.gz", columns=columns)
    assert (found["conversion"], found.total()) == (1838, 62483)
