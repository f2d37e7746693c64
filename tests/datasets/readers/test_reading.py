"""Other programs read the plain folder and the Delta table."""

from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow as pa
import pytest
from deltalake import QueryBuilder

MERGE = "transactionType: MERGE\nincrementalField: CHANGED\nsweepEvery: 0s"
APPEND = "transactionType: APPEND\nincrementalField: CHANGED"
SMALL_FILES = "outputSettingsOverride: {maxFileSize: {type: rows, rows: {max: 20}}}"

# A column's type, and its values in the rows with ordinary, largest and smallest values.
TYPES = {
    "F_CHAR": (pa.string(), "Pump", "W" * 20, "-"),
    "F_NUMC": (pa.string(), "00004711", "99999999", "00000001"),
    "F_DATS": (pa.date32(), date(2024, 1, 31), date(9999, 12, 31), date(1, 1, 1)),
    "F_TIMS": (pa.string(), "13:45:01", "24:00:00", "00:00:01"),
    "F_CURR": (
        pa.decimal128(13, 2),
        *map(Decimal, ["1234.5", "99999999999.99", "-99999999999.99"]),
    ),
    "F_DEC": (pa.decimal128(3, 1), *map(Decimal, ["2.5", "99.9", "-99.9"])),
    "F_DEC31": (
        pa.decimal128(31, 14),
        Decimal("3.14159265358979"),
        Decimal("99999999999999999.99999999999999"),
        Decimal("-99999999999999999.99999999999999"),
    ),
    "F_INT1": (pa.int32(), 7, 255, 0),
    "F_INT4": (pa.int32(), 1234567, 2**31 - 1, -(2**31)),
    "F_INT8": (pa.int64(), 1234567890123, 2**63 - 1, -(2**63)),
    "F_FLTP": (pa.float64(), 1.5, 1.7976931348623157e308, -2.2250738585072014e-308),
    "F_RAW": (
        pa.binary(),
        bytes.fromhex("0123456789ABCDEF0011223344556677"),
        b"\xff" * 16,
        bytes(15) + b"\x01",
    ),
    "F_UTCL": (
        pa.timestamp("us", "UTC"),
        datetime(2024, 1, 31, 12, 45, 1, 123456, UTC),
        datetime.max.replace(tzinfo=UTC),
        datetime.min.replace(tzinfo=UTC),
    ),
    "/ACME/FIELD": (pa.string(), "ABCD", "ZZZZ", ""),
}


def plain(kind):
    """Readers differ in how they hold text and bytes in memory, and in the zone that they show."""
    if kind in (pa.large_string(), pa.string_view()):
        return pa.string()
    if kind in (pa.large_binary(), pa.binary_view()):
        return pa.binary()
    if pa.types.is_timestamp(kind) and kind.tz:
        return pa.timestamp(kind.unit, "UTC")
    return kind


def normalised(table):
    return table.cast(pa.schema([(field.name, plain(field.type)) for field in table.schema]))


def test_types_and_values(project):
    project.configure(table="ZFLAT")
    project.run("sync")
    for reader, table in project.read_all().items():
        table = normalised(table).sort_by("ID")
        for name, (kind, *values) in TYPES.items():
            assert table[name].type == kind, (reader, name)
            assert table[name][1:4].to_pylist() == values, (reader, name)
        assert table["F_DATS"][0].as_py() is None, reader
        assert table["F_CHAR"][7:9].to_pylist() == ["😀 größe 東京 🚚", "a\0b\x01\tc"], reader


def test_an_empty_dataset_has_its_columns(project):
    project.configure("filter: ID=9999", table="ZFLAT")
    project.run("sync")
    for reader, table in project.read_all().items():
        assert table.num_rows == 0, reader
        for name, (kind, *_) in TYPES.items():
            assert plain(table[name].type) == kind, (reader, name)


def test_the_sales_items_add_up(project):
    project.configure(SMALL_FILES, "timestamp: true", table="VBAP")
    project.run("sync")
    amounts = [row["NETWR"] for row in project.sql("SELECT NETWR FROM VBAP WHERE MANDT = '100'")]
    for reader, table in project.read_all().items():
        assert table.shape == (len(amounts), 286), reader
        assert sum(table["NETWR"].to_pylist()) == sum(map(Decimal, amounts)), reader


FILTERS = [
    # The log has statistics for the key and the sequence.
    ("ID", "=", "000042", "'000042'", 1),
    ("ID", ">=", "000081", "'000081'", 20),
    ("ID", "<", "000001", "'000001'", 0),
    ("_sequence", ">", 100, "100", 5),
    # It has none for these.
    ("TEXT", "=", "order 77", "'order 77'", 1),
    ("PIECES", ">", 90, "90", 10),
    ("AMOUNT", ">=", Decimal("99.25"), "99.25", 2),
    ("DUE", ">", date(2024, 4, 1), "DATE '2024-04-01'", 7),
]


def test_filters_skip_no_file_that_matters(project):
    project.configure(APPEND, SMALL_FILES)
    project.put(1, 100)
    project.run("sync")
    project.put(1, 5, "changed")
    project.run("sync")
    files, delta = f"{project.folder}/*.parquet", project.delta()
    wrong = []
    conditions = [(f'"{name}" {sign} {text}', count) for name, sign, _, text, count in FILTERS]
    for condition, count in [*conditions, ('"DUE" IS NULL', 10), ('"DUE" IS NOT NULL', 95)]:
        query = QueryBuilder().register("t", delta).execute(f"SELECT * FROM t WHERE {condition}")
        predicate = pl.sql_expr(condition)
        counts = {
            "DuckDB": len(duckdb.read_parquet(files).filter(condition)),
            "DuckDB on Delta": len(
                duckdb.from_arrow(delta.to_pyarrow_dataset()).filter(condition).fetchall()
            ),
            "Polars": len(pl.scan_parquet(files).filter(predicate).collect()),
            "Polars on Delta": len(pl.scan_delta(str(project.table)).filter(predicate).collect()),
            "deltalake SQL": query.read_all().num_rows,
        }
        wrong += [(condition, *found) for found in counts.items() if found[1] != count]
    for name, sign, value, _, count in FILTERS:
        found = delta.to_pyarrow_table(filters=[(name, sign, value)]).num_rows
        if found != count:
            wrong.append((name, "deltalake", found))
    assert not wrong


def test_time_travel_across_checkpoints_and_a_schema_change(project):
    project.configure(MERGE, SMALL_FILES)
    project.put(1, 50)
    held = {}
    for run in range(23):
        project.put(run + 1, run + 3, f"run {run}")
        project.sql(f"DELETE FROM ZORDERS WHERE PIECES = {50 - run}")
        if run == 15:
            project.control("tables/ZORDERS", "AMOUNT DEC 15,3\nTEXT CHAR 40 lower", "PATCH")
        held[project.run("sync")["version"]] = project.source()
    project.assert_readers_see(project.source())
    for version, rows in held.items():
        assert project.pairs(project.delta(version).to_pyarrow_table()) == rows
        assert project.pairs(pl.read_delta(str(project.table), version=version).to_arrow()) == rows
    assert project.delta(0).to_pyarrow_table()["AMOUNT"].type == pa.decimal128(11, 2)
    for reader, table in project.read_all().items():
        assert table["AMOUNT"].type == pa.decimal128(15, 3), reader
        assert min(table["AMOUNT"].to_pylist()) == Decimal("1.25"), reader
    assert {entry["operation"] for entry in project.delta().history()} <= {"MERGE", "OPTIMIZE"}


@pytest.mark.parametrize("settings", [APPEND, MERGE])
def test_after_compaction_and_log_expiry(project, settings):
    project.configure(settings, "retain: 0s")
    for run in range(1, 24):
        project.put(run, run)
        project.run("sync")
        assert project.pairs(project.delta().to_pyarrow_table()) == project.source()
    assert not (project.table / f"_delta_log/{0:020}.json").exists()
    project.assert_readers_see(project.source())
