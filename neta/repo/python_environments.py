"""An editable install makes Python import a project from its checkout. A copy of the project must not."""

import functools
import json
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from neta.base.errors import Refused

_POINTERS = ("*.pth", "*.egg-link", "_*editable*.py", "_*_editable.py")  # how the build back ends link a project in
_PACKAGES = "00-neta.pth"
_SCRIPT_BYTES = 1 << 20
_PROBE_SECONDS = 20
_PROBE = """import sys
del sys.path[0]
import json, os, site, sysconfig
user = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
scripts = [sysconfig.get_path("scripts"), *([os.path.join(site.getuserbase(), "bin")] if user else [])]
sites = [folder for folder in user + site.getsitepackages() if os.path.isdir(folder)]
base = getattr(sys, "_base_executable", sys.executable)
print(json.dumps([sys.executable, os.path.realpath(base), sys.prefix, "%d.%d" % sys.version_info[:2], sites, scripts]))
"""


class Python(NamedTuple):
    executable: str
    base: str  # the interpreter itself, outside any virtual environment
    prefix: str
    version: str
    sites: list[str]
    scripts: list[str]


@functools.cache
def probe(program: str, directory: Path) -> Python:
    """`directory` is where a version manager would look for its file."""
    try:
        done = subprocess.run(
            [program, "-E", "-c", _PROBE], cwd=directory, stdin=subprocess.DEVNULL, capture_output=True,
            timeout=_PROBE_SECONDS, check=True,
        )  # fmt: skip
        return Python(*json.loads(done.stdout.splitlines()[-1]))
    except (OSError, subprocess.SubprocessError, ValueError, IndexError) as error:
        raise Refused(f"{program} would not say where its packages are") from error


def sites_of(environment: Path) -> list[Path]:
    """Of a virtual environment; none if it is no such thing."""
    return list(environment.glob("lib/*/site-packages")) if (environment / "pyvenv.cfg").is_file() else []


def leads_to(source: Path, sites: Iterable[str | Path]) -> bool:
    texts = {file: _anchored(file) for file in _pointers(sites)}
    return any(_moved(text, source, Path("/"), file) != text for file, text in texts.items())


def is_overlay(environment: Path) -> bool:
    return any((site / _PACKAGES).exists() for site in sites_of(environment))


def relocate(environment: Path, source: Path, copy: Path) -> None:
    """A virtual environment that was copied with the project: its scripts and links still name the original."""
    for file in (*_pointers(sites_of(environment)), *_scripts(environment / "bin")):
        if not file.is_symlink() and (moved := _moved(text := file.read_bytes(), source, copy)) != text:
            file.write_bytes(moved)


def overlay(python: Python, source: Path, copy: Path, folder: Path) -> None:
    """Make a virtual environment with all of this Python's packages, whose editable ones come from the copy.

    It holds only links and scripts. What is installed into it leaves the user's own environment alone.
    """
    site, scripts = folder / f"lib/python{python.version}/site-packages", folder / "bin"
    site.mkdir(parents=True, exist_ok=True)
    scripts.mkdir(exist_ok=True)
    for name in ("python", "python3", f"python{python.version}"):
        (scripts / name).unlink(missing_ok=True)
        (scripts / name).symlink_to(python.base)
    # A folder that a .pth file adds is searched, but its own .pth files are not read.
    (site / _PACKAGES).write_bytes(b"".join(os.fsencode(f"{other}\n") for other in python.sites))
    for file in _pointers(python.sites):
        if file.name.endswith(_PACKAGES):  # this Python is an overlay itself
            (site / f"0{file.name}").write_bytes(file.read_bytes())
        else:
            (site / file.name).write_bytes(_moved(_anchored(file), source, copy, file))
    interpreter = re.compile(re.escape(os.fsencode(os.path.dirname(python.executable))) + rb"/python[\d.]*")
    own = Path(python.prefix).resolve().is_relative_to(source)  # and so it leaves the PATH
    for file in (file for place in python.scripts if os.path.isdir(place) for file in Path(place).iterdir()):
        if os.path.lexists(scripts / file.name) or file.name.lower().startswith("activate"):
            continue
        if _is_script(file) and interpreter.search(text := file.read_bytes(), 0, 1000):
            (scripts / file.name).write_bytes(interpreter.sub(lambda _: os.fsencode(scripts / "python"), text, 1))
            shutil.copymode(file, scripts / file.name)
        elif own:
            (scripts / file.name).symlink_to(file)
    settings = (
        f"home = {os.path.dirname(python.base)}\ninclude-system-site-packages = false\nversion = {python.version}\n"
    )
    (folder / "pyvenv.cfg").write_bytes(os.fsencode(settings))


def _pointers(sites: Iterable[str | Path]) -> Iterator[Path]:
    found = dict.fromkeys(file for site in sites for pattern in _POINTERS for file in Path(site).glob(pattern))
    return (file for file in found if file.is_file() and os.access(file, os.R_OK))


def _scripts(folder: Path) -> list[Path]:
    files = folder.iterdir() if folder.is_dir() else ()
    return [file for file in files if file.name.startswith("activate") or _is_script(file)]


def _is_script(file: Path) -> bool:
    if not (file.is_file() and file.stat().st_size < _SCRIPT_BYTES and os.access(file, os.R_OK)):
        return False
    with file.open("rb") as opened:
        return opened.read(2) == b"#!"


def _anchored(file: Path) -> bytes:
    """A .pth file's folders are relative to its own."""
    lines = file.read_bytes().splitlines()
    if file.suffix == ".pth":
        paths = (line for line in lines if line.strip() and not line.startswith((b"#", b"import ", b"import\t")))
        whole = {line: os.path.realpath(os.path.join(os.fsencode(file.parent), line.strip())) for line in paths}
        lines = [whole.get(line, line) for line in lines]
    return b"".join(line + b"\n" for line in lines)


def _moved(text: bytes, source: Path, copy: Path, found_in: Path | None = None) -> bytes:
    """With the copy in the source's place, but for paths into the environment that `found_in` belongs to."""
    pattern = rb"(?<![\w.-])" + re.escape(os.fsencode(source)) + rb"(?![\w.-])"
    environment = found_in.resolve().parents[3] if found_in and len(found_in.resolve().parents) > 4 else None
    if environment and environment != source and environment.is_relative_to(source):
        pattern += rb"(?!/" + re.escape(os.fsencode(environment.relative_to(source))) + rb"/)"
    return re.sub(pattern, lambda _: os.fsencode(copy), text)
