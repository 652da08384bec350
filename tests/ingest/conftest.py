from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest

from brandlift_tasks import sql
from brandlift_tasks.ingest import ParseSettings, parse_file
from tests.ingest.forms import save


@pytest.fixture(scope="session")
def connection():
    return sql.connect()


@pytest.fixture
def land(tmp_path, connection):
    """Parses a file's content, and gives its rows, columns, summary and rows set aside."""

    def parse(content, name="log.csv", day_zone="UTC", **settings):
        if "preset" not in settings:
            settings.setdefault("table", "events")
        source = save(tmp_path, name, content)
        target, rejects = tmp_path / "a=1 [x]" / "it's.parquet", tmp_path / "rejects.parquet"
        rejects.unlink(missing_ok=True)
        summary = parse_file(
            source,
            ParseSettings(**settings),
            target,
            rejects,
            name=name,
            connection=connection,
            day_zone=day_zone,
        )
        table = pq.ParquetFile(target).read()
        return SimpleNamespace(
            summary=summary,
            schema=table.schema,
            rows=table.to_pylist(),
            columns=table.to_pydict(),
            rejects=pq.ParquetFile(rejects).read().to_pylist() if rejects.exists() else [],
        )

    return parse
