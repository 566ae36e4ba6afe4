"""Puts the engine into the jars that Maven made. EngineFiles.java unpacks it.

pack.py zip FOLDER ENGINE.zip        compresses a folder from deploy/package.py
pack.py jar ENGINE.zip FROM.jar TO.jar
"""

import platform
import shutil
import sys
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

NEEDED = ("bin/saiplan-full", "lib/*", "share/saiplan/LICENSE", "share/saiplan/licences/**/*")
RESOURCE = f"saiplan/engine/{platform.system().lower()}-{platform.machine()}"


def compress(folder: Path, engine: Path) -> None:
    with ZipFile(engine, "w") as archive:
        for file in sorted(f for pattern in NEEDED for f in folder.glob(pattern) if f.is_file()):
            entry = ZipInfo(str(file.relative_to(folder)))
            archive.writestr(entry, file.read_bytes(), ZIP_DEFLATED, compresslevel=3)


def append(engine: Path, plain: Path, jar: Path) -> None:
    with ZipFile(engine) as archive:
        listing = [f"{f.CRC:08x} {f.file_size} {f.filename}\n" for f in archive.infolist()]
    shutil.copyfile(plain, jar)
    with ZipFile(jar, "a") as archive:
        archive.writestr(ZipInfo(f"{RESOURCE}.txt"), "".join(listing))
        archive.writestr(ZipInfo(f"{RESOURCE}.zip"), engine.read_bytes())


if __name__ == "__main__":
    *inputs, output = map(Path, sys.argv[2:])
    draft = output.with_name(output.name + ".part")
    if sys.argv[1] == "zip":
        compress(inputs[0], draft)
    else:
        append(inputs[0], inputs[1], draft)
    draft.replace(output)
