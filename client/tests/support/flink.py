"""A Flink mini-cluster on loopback, in a JVM that takes commands: see flink/Driver.java."""

import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from oracle import jvm
from oracle.truth import Table
from oracle.values import Type
from support.paths import DOWNLOADS, QUICK_JVM, ROOT, connector_jar

_SQL_TYPES = {
    **dict.fromkeys(("text", "ascii", "uuid", "timeuuid", "inet"), "STRING"),
    "blob": "BYTES",
    "varint": "DECIMAL(38, 0)",
    "decimal": "DECIMAL(38, 19)",
    "time": "BIGINT",
    "counter": "BIGINT",
    "timestamp": "TIMESTAMP_LTZ(3)",
    "duration": "ROW<`months` INT, `days` INT, `nanoseconds` BIGINT>",
}


def compile_for_flink(version: str, sources: Sequence[Path], classes: Path) -> str:
    """Gives the class path that runs them."""
    jars = sorted((DOWNLOADS / f"flink-{version}").glob("*.jar"))
    path = os.pathsep.join(map(str, [classes, connector_jar("flink", version), *jars]))
    command = ["javac", *(f"-J{option}" for option in QUICK_JVM), "-proc:none", "-cp", path]
    subprocess.run([*command, "-d", classes, *sources], check=True)
    return path


class Flink:
    def __init__(self, version: str, home: Path, jvm_options: Sequence[str] = QUICK_JVM) -> None:
        self.log = home / "flink.log"
        path = compile_for_flink(version, list(ROOT.glob("client/tests/flink/*.java")), home)
        command = ["java", "-Xmx2g", *jvm_options, f"-Djava.io.tmpdir={home}", "-cp", path]
        with self.log.open("w") as log:
            self._process = subprocess.Popen(
                [*command, "Driver"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
        self.pid = self._process.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def call(self, command: str, **arguments: Any) -> Any:
        return jvm.call(self._process, self.log, command=command, **arguments)

    def sql(self, *statements: str, settings: Mapping[str, str] | None = None) -> list[list[Any]]:
        """The rows of the last statement. They run in a session of their own, as a batch."""
        return list(self.call("sql", statements=statements, settings=settings or {}))


def create_table(name: str, columns: Table | str, options: Mapping[str, object]) -> str:
    if isinstance(columns, Table):
        columns = ", ".join(f"`{column}` {_sql_type(t)}" for column, t in columns.types.items())
    return f"CREATE TABLE {name} ({columns}) {with_options({'connector': 'saiplan', **options})}"


def with_options(options: Mapping[str, object]) -> str:
    pairs = (f"{_quote(key.replace('_', '-'))} = {_quote(value)}" for key, value in options.items())
    return f"WITH ({', '.join(pairs)})"


def _quote(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def _sql_type(type: Type) -> str:
    parts = list(map(_sql_type, type.parts))
    match type.kind:
        case "list" | "set" | "vector":
            return f"ARRAY<{parts[0]}>"
        case "map":
            return f"MAP<{parts[0]}, {parts[1]}>"
        case "tuple" | "udt":
            names = type.fields or [f"f{n}" for n in range(len(parts))]
            return f"ROW<{', '.join(f'`{n}` {t}' for n, t in zip(names, parts, strict=True))}>"
    return _SQL_TYPES.get(type.kind, type.kind.upper())
