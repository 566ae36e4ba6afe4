"""What `saiplan scan` writes, and what it leaves behind when it fails."""

import csv
import io
import json
import os
import re
import shutil
import signal
import subprocess
import zlib

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import rpc
from oracle.truth import load
from oracle.values import Type, literal, quote_name

FORMULAS = ["=1+1", "+1+A1", "-5 degrees", "@a", " =1", "\tx", "\rx", "'=1", "''@a", "' -x", "=1"]
HARMLESS = ["+15550100", "'+15550100", "+1 (555) 010-0.0", "-1", "-", "'", "'a", "a=1", 'a,"b"\n']
HARMLESS += ["../up", "NULL", "__EMPTY__", "é\x1b[2J"]
AWKWARD = ["", None, *FORMULAS, *HARMLESS]

# What docs/reading.md gives to undo the guard of CSV.
GUARD = re.compile(r"^'(?='*(?:[\t\r]|\s*(?:[=@]|[+-].*[^0-9 ().-])))", re.ASCII | re.DOTALL)


@pytest.fixture(scope="module")
def people():
    return load("people")


@pytest.fixture(scope="module")
def rows(people):
    return [json.loads(row.json) for row in people.rows]


@pytest.fixture(scope="module")
def awkward(oracle):
    oracle.create_table("awkward", 'k int PRIMARY KEY, "=v" text, n int')
    for key, text in enumerate(AWKWARD):
        value = literal(Type("text"), text)
        oracle.cql(f'INSERT INTO ks.awkward (k, "=v", n) VALUES ({key}, {value}, -5)')
    return oracle.record("awkward").folder


@pytest.fixture
def damaged(people, tmp_path_factory):
    folder = shutil.copytree(people.folder, tmp_path_factory.mktemp("damaged") / "people")
    with (folder / "nb-1-big-Data.db").open("r+b") as data:
        data.seek(-200, 2)
        data.write(b"damage")
    return folder


def parquet(folder, *options):
    return ["--format", "parquet", "--output", folder, *options]


def read_parquet(folder):
    query = "SELECT * FROM read_parquet(?, hive_types_autocast = false)"
    return duckdb.execute(query, [f"{folder}/**/*.parquet"]).to_arrow_table().to_pylist()


@pytest.mark.parametrize("options", [[], ["--threads", 1], ["--threads", 8, "--memory", "16MiB"]])
@pytest.mark.parametrize("remote", [False, True])
def test_rows_stay_in_order_across_splits(saiplan, server, people, options, remote):
    options = [*options, "--splits", 40, *(["--server", server.address] if remote else [])]
    lines = [row.json for row in people.rows]
    assert saiplan.scan(people.folder, *options) == lines
    for limit in [0, 1, 200]:
        assert saiplan.scan(people.folder, *options, "--limit", limit) == lines[:limit]


def test_table(saiplan, people, rows):
    text = saiplan.output("scan", people.folder, "--columns", "id, CITY,token(id)", "--limit", 2)
    header, _, first, _, _, count = (line.split() for line in text.splitlines())
    assert header == ["id", "city", "token(id)"]
    assert first == [str(rows[0]["id"]), rows[0]["city"], str(people.rows[0].token)]
    assert count == ["(2", "rows)"]


def test_a_table_spells_out_control_characters(saiplan, awkward):
    assert "\x1b" not in saiplan.output("scan", awkward)


def scan_csv(saiplan, folder, file, *options):
    """The name of the text column, its values by key, and standard error."""
    result = saiplan.run("scan", folder, "--format", "csv", "--output", file, *options)
    assert result.returncode == 0, result.stderr
    (_, name, _), *lines = csv.reader(io.StringIO(file.read_bytes().decode(), newline=""))
    assert {n for _, _, n in lines} == {"-5"}
    return name, [v for _, v, _ in sorted(lines, key=lambda line: int(line[0]))], result.stderr


@pytest.mark.parametrize("splits", [1, 7])
def test_csv_guards_formulas_reversibly_and_counts_them(saiplan, awkward, tmp_path, splits):
    file = tmp_path / "out"
    name, values, errors = scan_csv(saiplan, awkward, file, "--splits", splits)
    assert name == "'=v"
    assert values == ["", "", *("'" + each for each in FORMULAS), *HARMLESS]
    assert [GUARD.sub("", each) for each in values] == [each or "" for each in AWKWARD]
    assert '\n0,"",-5\n' in file.read_text() and "\n1,,-5\n" in file.read_text()
    (warning,) = errors.splitlines()
    assert f" {len([*FORMULAS, name])} values " in warning and warning.endswith("[csv_guard]")


def test_csv_counts_only_the_rows_that_it_writes(saiplan, awkward, tmp_path):
    name, values, errors = scan_csv(saiplan, awkward, tmp_path / "out", "--limit", 9)
    assert f" {sum(bool(GUARD.match(each)) for each in [name, *values])} values " in errors


def test_exact_csv_changes_no_text(saiplan, awkward, tmp_path):
    file = tmp_path / "out"
    found = scan_csv(saiplan, awkward, file, "--csv-exact", "--csv-null", "NULL")
    assert found == ("=v", ["", "NULL", *FORMULAS, *HARMLESS], "")
    assert "\n1,NULL,-5\n" in file.read_text()
    assert f'\n{AWKWARD.index("NULL")},"NULL",-5\n' in file.read_text()


@pytest.mark.parametrize(
    "options", [["json", "--csv-exact"], ["json", "--csv-null", "x"], ["csv", "--csv-null", "a,b"]]
)
def test_csv_options_are_checked(saiplan, people, options):
    result = saiplan.run("scan", people.folder, "--format", *options)
    assert result.returncode == rpc.INVALID_ARGUMENT and options[1] in result.stderr


def test_any_text_names_a_folder(saiplan, awkward, tmp_path):
    folder = tmp_path / "out"
    result = saiplan.run("scan", awkward, *parquet(folder, "--partition-by", "=v", "--splits", 4))
    (warning,) = result.stderr.splitlines()
    assert result.returncode == 0 and warning.endswith("[empty_partition_value]")
    assert list(tmp_path.iterdir()) == [folder]
    found = {row["k"]: [*row.values()][-1] for row in read_parquet(folder)}
    assert found == dict(enumerate(["__EMPTY__", *AWKWARD[1:]]))
    assert pq.read_table(folder / "%3Dv=__EMPTY__")["k"].to_pylist() == [0]


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.CSV", "a.json", "a.jsonl", "a.arrow"])
def test_the_name_of_the_output_picks_the_format(saiplan, people, rows, tmp_path, name):
    output = tmp_path / name
    saiplan.output("scan", people.folder, "--columns", "id", "--output", output)
    match output.suffix.lower():
        case ".parquet":
            found = read_parquet(output)
        case ".arrow":
            found = pa.ipc.open_stream(output.read_bytes()).read_all().to_pylist()
        case ".csv":
            lines = csv.DictReader(output.read_text().splitlines())
            found = [{"id": int(line["id"])} for line in lines]
        case _:
            found = list(map(json.loads, output.read_text().splitlines()))
    assert found == [{"id": row["id"]} for row in rows]

    named = tmp_path / f"named-{name}"
    assert saiplan.scan(people.folder, "--output", named) == []
    assert list(map(json.loads, named.read_text().splitlines())) == rows


def test_json_gives_nan_and_the_infinities_back_to_insert_json(saiplan, oracle):
    oracle.cql("CREATE TYPE ks.reading (level double)")
    columns = {
        "d": ("double", "X"),
        "f": ("float", "X"),
        "l": ("list<double>", "[1.5, X]"),
        "s": ("set<float>", "{X}"),
        "m": ("map<double, float>", "{X: X, 2.5: X}"),
        "by_list": ("map<frozen<list<double>>, int>", "{[X, 1.5]: 1}"),
        "t": ("tuple<double, double>", "(X, null)"),
        "u": ("reading", "{level: X}"),
        "v": ("vector<float, 2>", "[X, 1.5]"),
    }
    definition = ", ".join(f"{name} {type}" for name, (type, _) in columns.items())
    for table in ("unreal", "unreal_again"):
        oracle.create_table(table, f"k int PRIMARY KEY, {definition}")
    words = ["NaN", "Infinity", "-Infinity"]
    for key, word in enumerate(words):
        values = ", ".join(value.replace("X", word) for _, value in columns.values())
        oracle.cql(f"INSERT INTO ks.unreal (k, {', '.join(columns)}) VALUES ({key}, {values})")
    truth = oracle.record("unreal")
    lines = saiplan.scan(truth.folder)
    assert {row["k"]: row["d"] for row in map(json.loads, lines)} == dict(enumerate(words))
    oracle.cql(f"INSERT INTO ks.unreal_again JSON '{line}'" for line in lines)
    assert [row.values for row in oracle.rows("unreal_again")] == [r.values for r in truth.rows]


# Each replaces text that the table below holds once.
NOT_UTF8 = {
    "cell": {b"<cell>": b"<c\xffll>"},
    "ascii": {b"<ascii>": b"<asc\xffi>"},
    "clustering": {b"<first>": b"<f\xffrst>"},
    "list": {b"<element>": b"<el\xffment>"},
    "map key": {b"<key>": b"<k\xffy>"},
    "tuple": {b"<field>": b"<f\xffeld>"},
    "surrogate": {b"<cell>": b"<c\xed\xa0\x80>"},
    "split over rows": {b"<cell>": b"<cell\xc3", b"<next>": b"\xa9next>"},
    "split over elements": {b"<element>": b"<element\xc3", b"<other>": b"\xa9other>"},
}


@pytest.fixture(scope="module")
def uncompressed(oracle):
    columns = "k int, c text, v text, a ascii, l list<text>, m map<text, int>, t tuple<int, text>"
    oracle.create_table(
        "bytes", f"{columns}, PRIMARY KEY (k, c)", "compression = {'enabled': false}"
    )
    oracle.cql(
        "INSERT INTO ks.bytes (k, c, v, a, l, m, t) VALUES (1, '<first>', '<cell>', '<ascii>', "
        "['<element>', '<other>'], {'<key>': 1}, (1, '<field>'))"
    )
    oracle.cql("INSERT INTO ks.bytes (k, c, v) VALUES (1, '<second>', '<next>')")
    return oracle.snapshot("bytes")


@pytest.mark.parametrize("changes", NOT_UTF8.values(), ids=NOT_UTF8)
def test_text_that_is_not_utf8_is_data_loss(saiplan, api, uncompressed, tmp_path, changes):
    folder = shutil.copytree(uncompressed, tmp_path / "copy")
    (file,), (checksums,) = folder.glob("*-Data.db"), folder.glob("*-CRC.db")
    data = file.read_bytes()
    for old, new in changes.items():
        assert data.count(old) == 1
        data = data.replace(old, new)
    file.write_bytes(data)
    chunk_size = checksums.read_bytes()[:4]
    checksums.write_bytes(chunk_size + zlib.crc32(data).to_bytes(4))

    for format in ("arrow", "parquet", "csv", "json", "table"):
        result = saiplan.run("scan", folder, "--format", format, "--output", tmp_path / "out")
        assert result.returncode == rpc.DATA_LOSS, format
        assert re.search(r"column \w .*(not UTF-8|not a valid)", result.stderr), format
        assert list(tmp_path.iterdir()) == [folder]
    with pytest.raises((pa.ArrowException, OSError), match=r"DATA_LOSS.*UTF-8"):
        api.read(api.plan(folder))


def test_columns_come_in_the_order_of_select_star(saiplan, oracle):
    names = ["a", "z", "Z", "é", "aé", "az", "éa", "éé", "日本", "a日", "zß", "_"]
    kinds = ["int", "set<int>", "int STATIC", "list<int> STATIC", "frozen<list<int>>"]
    for turn in range(len(kinds)):
        table = f"named_{turn}"
        columns = [f"{quote_name(n)} {kinds[(i + turn) % len(kinds)]}" for i, n in enumerate(names)]
        oracle.create_table(table, f'"ü" int, c int, {", ".join(columns)}, PRIMARY KEY ("ü", c)')
        oracle.cql(f'INSERT INTO ks.{table} ("ü", c) VALUES (1, 2)')
        [[selected]] = oracle.cql(f"SELECT JSON * FROM ks.{table}")
        folder = oracle.snapshot(table)
        assert saiplan.scan(folder) == [selected.decode()]
        header = saiplan.output("scan", folder, "--format", "csv").splitlines()[0]
        assert header.split(",") == [name.strip('"') for name in json.loads(selected)]


def test_parquet_has_a_file_a_split(saiplan, people, rows, tmp_path):
    saiplan.output("scan", people.folder, "--splits", 3, *parquet(tmp_path / "a" / "out"))
    names = sorted(each.name for each in (tmp_path / "a" / "out").iterdir())
    assert names == ["_SUCCESS", *(f"part-00000{i}.parquet" for i in range(3))]
    assert read_parquet(tmp_path / "a" / "out") == rows

    saiplan.output("scan", people.folder, "--splits", 9, *parquet(tmp_path / "b", "--limit", 500))
    assert read_parquet(tmp_path / "b") == rows[:500]

    saiplan.output("scan", people.folder, "--where", "age > 999", *parquet(tmp_path / "c"))
    assert pq.read_table(tmp_path / "c").shape == (0, 6)


def test_parquet_by_a_column(saiplan, people, rows, tmp_path):
    saiplan.output(
        "scan", people.folder, "--splits", 2, *parquet(tmp_path, "--partition-by", "city")
    )
    assert len(list(tmp_path.glob("city=Lisbon/*.parquet"))) == 2
    assert {row["id"]: row for row in read_parquet(tmp_path)} == {row["id"]: row for row in rows}


def test_output_is_replaced_only_on_request(saiplan, people, rows, damaged, tmp_path):
    folder, file = tmp_path / "out", tmp_path / "out.json"
    for output, read in [
        (parquet(folder, "--splits", 4), lambda: read_parquet(folder)),
        (
            ["--format", "json", "--output", file],
            lambda: [json.loads(line) for line in file.read_text().splitlines()],
        ),
    ]:
        assert saiplan.run("scan", damaged, *output).returncode == rpc.DATA_LOSS
        assert not any(each != folder or "json" not in output for each in tmp_path.iterdir())
        saiplan.output("scan", people.folder, *output)
        assert saiplan.run("scan", people.folder, *output).returncode == rpc.ALREADY_EXISTS
        assert saiplan.run("scan", damaged, *output, "--overwrite").returncode == rpc.DATA_LOSS
        assert read() == rows
        saiplan.output("scan", people.folder, *output, "--overwrite", "--limit", 3)
        assert read() == rows[:3]
    assert set(tmp_path.iterdir()) == {folder, file}


def test_overwrite_spares_what_is_no_export(saiplan, people, damaged, tmp_path):
    (tmp_path / "thesis.txt").write_text("precious")
    result = saiplan.run("scan", people.folder, *parquet(tmp_path, "--overwrite"))
    assert result.returncode == rpc.FAILED_PRECONDITION and "thesis.txt" in result.stderr
    assert [each.name for each in tmp_path.iterdir()] == ["thesis.txt"]

    result = saiplan.run("scan", damaged, "--output", damaged / "nb-1-big-Data.db", "--overwrite")
    assert result.returncode == rpc.INVALID_ARGUMENT and "within the source" in result.stderr


def test_a_failed_arrow_stream_does_not_read_as_whole(binary, people, rows, damaged):
    def stream(folder):
        command = [binary, "scan", folder, "--format", "arrow", "--splits", "8"]
        return pa.ipc.open_stream(subprocess.run(command, capture_output=True).stdout)

    assert stream(people.folder).read_all().to_pylist() == rows
    with pytest.raises(pa.ArrowInvalid):
        stream(damaged).read_all()


def test_a_repeated_column_is_refused(saiplan, people, tmp_path):
    result = saiplan.run("scan", people.folder, "--columns", "id,ID", *parquet(tmp_path / "out"))
    assert result.returncode == rpc.INVALID_ARGUMENT and "id twice" in result.stderr
    assert not list(tmp_path.iterdir())


def test_output_may_be_a_pipe(saiplan, people):
    lines = saiplan.scan(people.folder, "--limit", 2, "--output", "/dev/stdout")
    assert lines == [row.json for row in people.rows[:2]]


def test_a_full_disk_is_an_error(saiplan, people):
    result = saiplan.run("scan", people.folder, "--output", "/dev/full")
    assert result.returncode == rpc.RESOURCE_EXHAUSTED and "No space" in result.stderr


@pytest.mark.parametrize("remote", [False, True])
def test_a_closed_pipe_and_ctrl_c_stop_it_quietly(binary, server, people, remote):
    command = [binary, "scan", people.folder, "--format", "json", "--splits", "8"]
    command += ["--server", server.address] if remote else []
    for stop, code in [
        (lambda process: process.stdout.close(), 0),
        (lambda process: process.send_signal(signal.SIGINT), 130),
    ]:
        # The rows outgrow the pipe, so the command is still writing.
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            assert process.stdout.read(1) == b"{"
            stop(process)
            assert (process.wait(60), process.stderr.read()) == (code, b"")


def test_a_terminal_sees_progress_and_ctrl_c_leaves_nothing(binary, people, tmp_path):
    # Reading the same bytes for each split takes minutes at this rate.
    slowly = ["--splits", "3000", "--disk-rate", "200k"]
    command = [binary, "scan", people.folder, *parquet(tmp_path / "out", *slowly)]
    terminal, screen = os.openpty()
    with subprocess.Popen(command, stderr=screen) as process, open(terminal, "rb", 0) as watched:
        os.close(screen)
        shown = b""
        while b" rows" not in shown:
            shown += watched.read(100)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert b"%" in shown and not list(tmp_path.iterdir())


@pytest.mark.parametrize("spelling", ["{}", "file://{}", "FILE://{}/../%70eople"])
def test_no_spelling_of_a_source_lets_it_be_overwritten(saiplan, fixtures, tmp_path, spelling):
    folder = shutil.copytree(fixtures / "people", tmp_path / "people")
    before = (folder / "manifest.json").read_bytes()
    output = ("--format", "csv", "--output", folder / "manifest.json", "--overwrite")
    assert saiplan.run("scan", spelling.format(folder), *output).returncode != 0
    assert (folder / "manifest.json").read_bytes() == before
