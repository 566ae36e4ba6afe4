"""A stock Spark on loopback."""

import gc
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from support.paths import DOWNLOADS, connector_jar

_LOGGING = """
rootLogger.level = {level}
rootLogger.appenderRef.file.ref = file
appender.file.type = File
appender.file.name = file
appender.file.fileName = {log}
appender.file.layout.type = PatternLayout
appender.file.layout.pattern = %d %p %c{{1}}: %m%n
"""


def spark_jar(version: str) -> Path:
    return connector_jar("spark", version)


def install(version: str, home: Path, log_level: str = "warn") -> dict[str, str]:
    """Makes `home` a SPARK_HOME, where all its processes log to spark.log. Gives the variables."""
    release = DOWNLOADS / f"spark-{version}"
    for name in ("bin", "jars"):
        (home / name).symlink_to(release / "deps" / name)
    (home / "python").symlink_to(release)
    (home / "RELEASE").touch()
    (home / "conf").mkdir()
    logging = _LOGGING.format(level=log_level, log=home / "spark.log")
    (home / "conf" / "log4j2.properties").write_text(logging)
    return {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(home),
        "PYSPARK_PYTHON": sys.executable,
    }


def python_path(home: Path) -> list[str]:
    """Where PySpark lies, after `install`."""
    return list(map(str, [home / "python", *(home / "python" / "lib").glob("py4j-*.zip")]))


@contextmanager
def spark_session(
    version: str, home: Path, settings: Mapping[str, object], log_level: str = "warn"
) -> Iterator[Any]:
    """At most one in a process."""
    os.environ.update(install(version, home, log_level))
    sys.path[:0] = python_path(home)
    builder = import_module("pyspark.sql").SparkSession.builder
    defaults = {
        "spark.jars": spark_jar(version),
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": 2,
        "spark.sql.warehouse.dir": home / "warehouse",
    }
    for name, value in {**defaults, **settings}.items():
        builder = builder.config(name, str(value))
    session = builder.getOrCreate()
    gateway = session.sparkContext._gateway
    try:
        yield session
    finally:
        session.stop()
        gateway.shutdown()
        gateway.proc.communicate()  # The driver ends with its standard input.


def load(session: Any, options: Mapping[str, object]) -> Any:
    return session.read.format("saiplan").options(**{k: str(v) for k, v in options.items()}).load()


def collect_garbage(session: Any) -> None:
    gc.collect()
    session._jvm.System.gc()
