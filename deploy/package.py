"""Gathers the programs, the libraries that they load and the demo into one relocatable folder.

The tarball, the wheel and the jars all hold that folder. Without --into, this makes the tarball.
"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

# These are in the programs themselves, so no file of theirs is loaded.
COMPILED_IN = {"cli11", "indicators", "nlohmann_json", "rocksdb"}


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def cached(build: Path, variable: str) -> Path:
    """A path that CMake was configured with."""
    cache = build / "CMakeCache.txt"
    if found := re.search(rf"^{variable}:\w+=(.+)$", cache.read_text(), re.MULTILINE):
        return Path(found[1])
    raise SystemExit(f"{cache} has no {variable}. Build with `make`.")


def libraries_of(program: Path, environment: Path) -> dict[str, Path]:
    """All that it loads from the environment, by name. The C library is the host's own."""
    listing = run("ldd", program)
    if missing := re.findall(r"(\S+) => not found", listing):
        raise SystemExit(f"{program.name} cannot find {', '.join(missing)}")
    loaded = {
        name: Path(path).resolve() for name, path in re.findall(r"(\S+) => (.+) \(0x", listing)
    }
    return {name: path for name, path in loaded.items() if path.is_relative_to(environment)}


def copy_licences(libraries: set[Path], environment: Path, folder: Path) -> None:
    wanted = {str(path.relative_to(environment)) for path in libraries}
    lines = []
    for record in sorted((environment / "conda-meta").glob("*.json")):
        package = json.loads(record.read_text())
        if wanted.isdisjoint(package["files"]) and package["name"] not in COMPILED_IN:
            continue
        lines.append(f"{package['name']} {package['version']}: {package.get('license')}\n")
        texts = Path(package.get("extracted_package_dir", "")) / "info" / "licenses"
        if texts.is_dir():
            shutil.copytree(texts, folder / package["name"])
        for file in package["files"]:
            if file.startswith("share/licenses/"):
                (folder / package["name"]).mkdir(parents=True, exist_ok=True)
                shutil.copy(environment / file, folder / package["name"])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "LIBRARIES").write_text("".join(lines))


def gather(build: Path, root: Path, with_sql: bool) -> None:
    """Fills `root` with bin/, lib/ and share/. It holds no links, since archives may lose them."""
    environment = cached(build, "SAIPLAN_ENV").resolve()
    strip, patchelf = cached(build, "CMAKE_STRIP"), environment / "bin" / "patchelf"
    run(cached(build, "CMAKE_COMMAND"), "--install", build, "--prefix", root, "--component=command")
    if not with_sql:
        (root / "bin" / "saiplan-sql").unlink(missing_ok=True)
    libraries: dict[str, Path] = {}
    for program in (root / "bin").iterdir():
        libraries |= libraries_of(program, environment)
        run(strip, program)
        run(patchelf, "--force-rpath", "--set-rpath", "$ORIGIN/../lib", program)
    (root / "lib").mkdir()
    for name, library in libraries.items():
        copy = Path(shutil.copy(library, root / "lib" / name))
        if name.startswith(("libstdc++", "libgcc_s")):  # Nine tenths of these is for debuggers.
            run(strip, "--strip-unneeded", copy)
        if not all(each.startswith("$ORIGIN") for each in search_path(patchelf, copy)):
            run(patchelf, "--force-rpath", "--set-rpath", "$ORIGIN", copy)
    copy_licences(set(libraries.values()), environment, root / "share" / "saiplan" / "licences")


def search_path(patchelf: Path, library: Path) -> list[str]:
    return [each for each in run(patchelf, "--print-rpath", library).strip().split(":") if each]


def owned_by_root(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = "root"
    entry.mode &= 0o755
    return entry


def make_tarball(build: Path, with_sql: bool) -> Path:
    version = run(build / "saiplan", "--version").split()[-1]
    name = f"saiplan-{version}-linux-{platform.machine()}"
    tarball = build / "dist" / f"{name}.tar.gz"
    tarball.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        gather(build, Path(scratch, name), with_sql)
        with tarfile.open(tarball, "w:gz", compresslevel=3) as archive:
            archive.add(Path(scratch, name), name, filter=owned_by_root)
    return tarball


def make_folder(build: Path, folder: Path, with_sql: bool) -> Path:
    """The folder appears whole or not at all."""
    if folder.exists() and any(folder.iterdir()):
        raise SystemExit(f"{folder} is not empty")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        gather(build, Path(scratch, "root"), with_sql)
        os.replace(Path(scratch, "root"), folder)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help="a finished build's folder")
    parser.add_argument("--into", type=Path, help="a new or empty folder")
    parser.add_argument("--without-sql", action="store_true", help="leave out saiplan-sql")
    options = parser.parse_args()
    build, with_sql = options.build.resolve(), not options.without_sql
    if options.into:
        print(make_folder(build, options.into.resolve(), with_sql))
    else:
        print(make_tarball(build, with_sql))


if __name__ == "__main__":
    main()
