"""Other programs read what `saiplan scan` writes, and get Cassandra's values."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import duckdb
import pandas
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.catalog.sql import SqlCatalog

from harness.arrow_values import from_arrow
from harness.command import Saiplan
from oracle.node import Node, free_ports
from oracle.truth import load
from oracle.values import Type, literal
from support.answers import as_rows, true_rows

TEXT = Type("text")

# The first and last days of SQL, and those around the changes of calendar and of time zones.
DAYS = [-719162, -171499, -141438, -141428, -141427, -25568, -1, 0, 2932896]
MILLISECONDS = [day * 86_400_000 + extra for day in DAYS for extra in (0, 86_399_999)]
# Every date, and the timestamps whose microseconds fit in 64 bits.
FAR_DAYS = [-(2**31) + 2, -719163, 2932897, 2**31 - 2]
FAR_MILLISECONDS = [-(2**63 // 1000), -62135596800001, 253402300800000, 2**63 // 1000]

FOLDER_TEXTS = ["", None, "a", "a b", "a/b=c", "100%", "1+1", "é", "null", "NULL"]


@pytest.fixture(scope="module")
def port():
    return free_ports(1)[0]


@pytest.fixture(scope="module")
def node(tmp_path_factory, port):
    native = {"start_native_transport": True, "native_transport_port": port}
    with Node(tmp_path_factory.mktemp("node"), settings=native) as running:
        yield running


@pytest.fixture
def scan(tmp_path):
    def run(truth, name, *flags):
        output = ["--output", tmp_path / name, "--cache-dir", tmp_path / "cache"]
        Saiplan().output("scan", truth.folder, "--format", name.split(".")[1], *output, *flags)
        return tmp_path / name

    return run


def record(node, table, columns, rows):
    """Each row is a tuple of CQL literals, for the columns after the key."""
    definition = ", ".join(f"{name} {type}" for name, type in columns.items())
    node.create_table(table, f"k int PRIMARY KEY, {definition}")
    insert = f"INSERT INTO ks.{table} (k, {', '.join(columns)}) VALUES"
    node.cql(f"{insert} ({k}, {', '.join(map(str, row))})" for k, row in enumerate(rows))
    return node.record(table)


def calendar(node, table, days, milliseconds):
    rows = [(day + 2**31, "null") for day in days] + [("null", ms) for ms in milliseconds]
    return record(node, table, {"d": "date", "t": "timestamp"}, rows)


@pytest.fixture(scope="module")
def old(node):
    return calendar(node, "old", DAYS, MILLISECONDS)


@pytest.fixture(scope="module")
def far(node):
    return calendar(node, "far", FAR_DAYS, FAR_MILLISECONDS)


@pytest.fixture(scope="module")
def labels(node):
    rows = [(literal(TEXT, text), "uuid()", 1) for text in FOLDER_TEXTS]
    return record(node, "labels", {"label": "text", "id": "uuid", "at": "time"}, rows)


def files_of(folder):
    return sorted(map(str, folder.rglob("*.parquet")))


def with_duckdb(folder):
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        return database.sql(f"FROM '{folder}/**/*.parquet'").to_arrow_table()


def with_polars(folder):
    frame = polars.read_parquet(f"{folder}/**/*.parquet", hive_partitioning=True)
    return frame.rechunk().to_arrow()  # Polars cannot convert a struct that is in several chunks.


def with_pandas(folder):
    # NumPy's types have no null, so they would turn a bigint into a float.
    return pa.Table.from_pandas(pandas.read_parquet(folder, dtype_backend="pyarrow"))


def with_iceberg(folder):
    home, files = folder.parent, files_of(folder)
    catalog = SqlCatalog("lake", uri=f"sqlite:///{home}/lake.db", warehouse=f"file://{home}/lake")
    catalog.create_namespace("ks")
    table = catalog.create_table("ks.export", pq.read_schema(files[0]))
    table.add_files(files)
    return table.scan().to_arrow()


ARROW_READERS = {
    "duckdb": with_duckdb,
    "polars": with_polars,
    "pandas": with_pandas,
    "iceberg": with_iceberg,
}


def with_spark(spark, folder, types):
    # Python's own dates and times hold only the years 1 to 9999.
    numbers = {"date": "unix_date", "timestamp": "unix_millis"}
    columns = [f"{numbers.get(type.kind, '')}(`{name}`)" for name, type in types.items()]
    return spark.read.parquet(str(folder)).selectExpr(*columns).collect()


@pytest.fixture(params=["spark", *ARROW_READERS])
def reader(request):
    return request.param


@pytest.fixture
def read(request, reader):
    def rows(folder, types):
        if reader == "spark":
            return as_rows(with_spark(request.getfixturevalue("spark"), folder, types), types)
        table = ARROW_READERS[reader](folder)
        types = {n: Type("bigint") if t.kind == "time" else t for n, t in types.items()}
        columns = ([from_arrow(type, s) for s in table[name]] for name, type in types.items())
        return as_rows(zip(*columns, strict=True), types)

    return rows


@pytest.mark.parametrize("name", ["types_nb", "indexed"])
def test_parquet_keeps_every_type(scan, read, reader, name):
    truth = load(name)
    types, rows = truth.table.types, truth.typed_rows
    if reader == "iceberg" and "ld" in types:  # It reads a null list of structs as an empty one.
        rows = [row | {"ld": row["ld"] or ()} for row in rows]
    expected = as_rows(([row[name] for name in types] for row in rows), types)
    assert read(scan(truth, "out.parquet", "--splits", 3), types) == expected


@pytest.mark.parametrize("name", ["old", "far"])
def test_parquet_keeps_dates_and_timestamps(request, scan, read, reader, name):
    if (reader, name) == ("iceberg", "far"):
        pytest.skip("PyIceberg's add_files takes only the years 1 to 9999")
    truth = request.getfixturevalue(name)
    assert read(scan(truth, "out.parquet"), truth.table.types) == true_rows(truth)


def test_parquet_folders_tell_empty_text_from_null(scan, read, reader, labels):
    types = dict(labels.table.types)
    if reader == "iceberg":  # It takes no column from the name of a folder.
        del types["label"]
    rows = [
        row | {"label": "__EMPTY__"} if row["label"] == "" else row for row in labels.typed_rows
    ]
    expected = as_rows(([row[name] for name in types] for row in rows), types)
    assert read(scan(labels, "out.parquet", "--partition-by", "label"), types) == expected


def test_pandas_opens_every_type_with_no_option(scan):
    truth = load("types_nb")
    frame = pandas.read_parquet(scan(truth, "out.parquet"))
    assert Counter(frame["c_uuid"].dropna()) == Counter(
        str(row["c_uuid"]) for row in truth.typed_rows if row["c_uuid"] is not None
    )


# None has a carriage return, which cqlsh reads as a line feed however it is quoted.
CSV_TEXTS = [
    *["+15550100", "'+15550100", "+1 (555) 010-0000", "=1+1", "'=1+1", "-5 degrees", "@handle"],
    *['"', '""', 'say "hi"', "'", "it's", "'quoted'", "a,b", "a;b", " padded ", "\tx", "é日本"],
    *["\\", "a\\", "\\\\", "C:\\new\\table", '\\"', 'a\\",b'],
    *["", "null", None],
]


@pytest.mark.parametrize(
    ("table", "texts"),
    [("texts", CSV_TEXTS), ("lines", ["a\nb", "a\n\nb\n", "a"])],
    ids=["texts", "lines"],
)
def test_exact_csv_goes_back_in_through_cqlsh(node, port, scan, tmp_path, table, texts):
    rows = [(literal(TEXT, text), "null" if text is None else -5) for text in texts]
    truth = record(node, table, {"v": "text", "n": "int"}, rows)
    file = scan(truth, "out.csv", "--csv-exact", "--csv-null", "__NULL__")
    node.create_table(f"{table}_again", "k int PRIMARY KEY, v text, n int")
    options = "HEADER = true AND NULL = '__NULL__' AND ESCAPE = '\"' AND NUMPROCESSES = 1"
    # cqlsh expects a row for each line. It loads all rows, but then waits for more, and fails.
    options += " AND CHILDTIMEOUT = 10" if table == "lines" else ""
    copy = f"COPY ks.{table}_again (k, n, v) FROM '{file}' WITH {options}"
    command = [Path(sys.executable).with_name("cqlsh"), "127.0.0.1", str(port), "-e", copy]
    result = subprocess.run(command, cwd=tmp_path, env={"HOME": tmp_path}, timeout=300)
    assert result.returncode == (2 if table == "lines" else 0)
    assert node.rows(f"{table}_again") == truth.rows
