"""Fetches a Cassandra release, compiles the driver, and runs both."""

import fcntl
import json
import os
import subprocess
from pathlib import Path
from typing import Any

NEWEST = "5.0.9"

_PROJECT = Path(__file__).resolve().parent
_BUILD = _PROJECT.parents[1] / "build" / "oracle"
_SYSTEM_TRUST_STORE = Path("/etc/ssl/certs/java/cacerts")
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
        command = [
            "javac",
            "-J-XX:TieredStopAtLevel=1",
            "-proc:none",
            "-nowarn",
            "-d",
            str(classes),
        ]
        command += ["-cp", os.pathsep.join(_jars(NEWEST)), *map(str, sources)]
        subprocess.run(command, check=True)
        stamp.touch()
    return classes


def classpath(release: str) -> list[str]:
    """The driver and the release's jars."""
    _BUILD.mkdir(parents=True, exist_ok=True)
    with open(_BUILD / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return [str(_classes()), *_jars(release)]


def driver_command(release: str, options: list[str]) -> list[str]:
    path = classpath(release)
    jamm = next(jar for jar in path if Path(jar).name.startswith("jamm-"))
    return [
        "java",
        f"-javaagent:{jamm}",
        *(f"--add-opens={package}=ALL-UNNAMED" for package in _OPENED),
        f"-Dlogback.configurationFile={_PROJECT / 'logback.xml'}",
        *options,
        "-cp",
        os.pathsep.join(path),
        "saiplan.oracle.Driver",
    ]
