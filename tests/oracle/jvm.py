"""Fetches a Cassandra release, compiles the driver, and runs both."""

import fcntl
import json
import os
import re
import shutil
import subprocess
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

NEWEST = "5.0.9"  # Of those that are not previews.
V3_0, V3_11, V4_0, V6_0 = "3.0.29", "3.11.19", "4.0.19", "6.0-alpha2"

_PROJECT = Path(__file__).resolve().parent
_BUILD = _PROJECT.parents[1] / "build" / "oracle"
_SYSTEM_TRUST_STORE = Path("/etc/ssl/certs/java/cacerts")
# The driver's classes that run on every release, and so on Java 8.
_PORTABLE = ("ClockAgent", "Driver", "Fill", "LiveSSTables", "Node", "Reflection", "TestTime")
# The driver needs these jars, which some old releases lack.
_BORROWED = re.compile(r"(asm|jackson-(annotations|core|databind))-\d")
_OPENED = [
    *(f"java.base/java.{p}" for p in ("io", "lang", "lang.module", "lang.reflect", "math", "net")),
    *(f"java.base/java.{p}" for p in ("nio", "util", "util.concurrent", "util.concurrent.atomic")),
    *(f"java.base/jdk.internal.{p}" for p in ("loader", "math", "misc", "module", "ref")),
    *(f"java.base/jdk.internal.{p}" for p in ("reflect", "util.jar")),
    "java.base/sun.nio.ch",
    "java.management/com.sun.jmx.remote.security",
    "java.rmi/sun.rmi.registry",
    "java.rmi/sun.rmi.server",
    "java.sql/java.sql",
    "jdk.management/com.sun.management.internal",
]


class JavaError(Exception):
    """What a driver threw."""


def version(release: str) -> tuple[int, ...]:
    """Such as (3, 11, 19), or (6, 0) for a preview of 6.0."""
    return tuple(map(int, release.partition("-")[0].split(".")))


def call(process: subprocess.Popen[bytes], log: Path, **request: Any) -> Any:
    """Sends a driver a line of JSON, and gives the result in its reply."""
    assert process.stdin and process.stdout
    process.stdin.write(json.dumps(request, default=str).encode() + b"\n")
    process.stdin.flush()
    line = process.stdout.readline()
    assert line, "the JVM died:\n" + log.read_text()[-4000:]
    reply = json.loads(line)
    if "error" in reply:
        raise JavaError(reply["error"])
    return reply["result"]


def _jars(release: str) -> list[str]:
    listing = _BUILD / f"classpath-{release}.txt"
    if not listing.exists():
        command = ["mvn", "-q", "-B", "dependency:build-classpath"]
        command += [f"-Dcassandra.version={release}", f"-Dmdep.outputFile={listing}"]
        command += ["-Pthrift"] if version(release) < (4,) else []
        environment = dict(os.environ)
        if _SYSTEM_TRUST_STORE.exists():  # A JDK from conda-forge knows no local authority.
            environment.setdefault(
                "MAVEN_OPTS", f"-Djavax.net.ssl.trustStore={_SYSTEM_TRUST_STORE}"
            )
        subprocess.run(command, cwd=_PROJECT, env=environment, check=True)
    return listing.read_text().strip().split(os.pathsep)


def _classes() -> Path:
    classes = _BUILD / "classes"
    sources = sorted(_PROJECT.glob("src/main/java/**/*.java"))
    stamp = classes / "compiled"
    if not stamp.exists() or any(s.stat().st_mtime > stamp.stat().st_mtime for s in sources):
        javac = ["javac", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-nowarn", "-d", str(classes)]
        javac += ["-cp", os.pathsep.join([str(classes), *_jars(NEWEST)])]
        subprocess.run([*javac, *sources], check=True)
        portable = [source for source in sources if source.stem in _PORTABLE]
        subprocess.run([*javac, "--release", "8", *portable], check=True)
        stamp.touch()
    return classes


@contextmanager
def _locked() -> Iterator[None]:
    _BUILD.mkdir(parents=True, exist_ok=True)
    with open(_BUILD / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _java_8() -> list[str]:
    """The command for releases before 4.1. Installs Java 8 from conda-forge on first use."""
    prefix = _BUILD / "java8"
    agent = prefix / "clock-agent.jar"  # Written last, so it also marks a whole installation.
    with _locked():
        if not agent.exists():
            client = next(filter(shutil.which, ("micromamba", "mamba", "conda")), None)
            assert client, "Cassandra before 4.1 needs micromamba, mamba or conda to get Java 8"
            shutil.rmtree(prefix, ignore_errors=True)
            command = [client, "create", "--yes", "--quiet", "--prefix", str(prefix)]
            command += ["--override-channels", "--channel", "conda-forge", "openjdk=8"]
            subprocess.run(command, check=True)
            with zipfile.ZipFile(agent, "w") as jar:
                jar.writestr("META-INF/MANIFEST.MF", "Premain-Class: saiplan.oracle.ClockAgent\n")
    return [str(prefix / "bin" / "java"), f"-javaagent:{agent}"]


def classpath(release: str) -> list[str]:
    """The driver and the release's jars."""
    with _locked():
        borrowed = [jar for jar in _jars(NEWEST) if _BORROWED.match(Path(jar).name)]
        return [str(_classes()), *_jars(release), *(borrowed if version(release) < (4,) else [])]


def driver_command(release: str, options: list[str]) -> list[str]:
    path = classpath(release)
    jamm = next(jar for jar in path if Path(jar).name.startswith("jamm-"))
    java_17 = ["java", *(f"--add-opens={package}=ALL-UNNAMED" for package in _OPENED)]
    return [
        *(_java_8() if version(release) < (4, 1) else java_17),
        f"-javaagent:{jamm}",
        f"-Dlogback.configurationFile={_PROJECT / 'logback.xml'}",
        *options,
        "-cp",
        os.pathsep.join(path),
        "saiplan.oracle.Driver",
    ]
