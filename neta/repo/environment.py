"""Makes a worktree or a copy run its own code: whatever in the environment leads back to the checkout is re-pointed."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from neta.base.errors import Refused
from neta.repo import python_environments
from neta.repo.git import REDIRECTING_VARIABLES, git_at
from neta.repo.names import real, shown
from neta.repo.python_environments import is_overlay, leads_to, sites_of

if TYPE_CHECKING:
    from neta.repo.snapshot import Snapshot

_UNTOUCHED = re.compile(r"NETA_.*|HOME|TMPDIR|TMUX.*|GIT_TRACE.*")
_DROPPED = (*REDIRECTING_VARIABLES, "OLDPWD")


class OwnEnvironment(NamedTuple):
    variables: dict[str, str]
    doubt: str = ""  # why it may run the original's code all the same


def own_environment(base: Mapping[str, str], source: Path, copy: Path, cwd: Path, spare: Path) -> OwnEnvironment:
    """`spare` is a folder outside the copy, for a Python environment if it needs one."""
    env = {name: _repointed(name, value, source, copy) for name, value in base.items() if name not in _DROPPED}
    # If the copy loses its .git, git must find no repository, rather than one further up.
    env |= {"PWD": str(cwd), "GIT_CEILING_DIRECTORIES": str(copy.parent)}
    path = base.get("PATH", os.defpath)
    program = shutil.which("python", path=path) or shutil.which("python3", path=path)
    if program is None:
        return OwnEnvironment(env)
    try:
        python = python_environments.probe(os.path.abspath(program), source)
        inside = _within(Path(python.prefix), source)
        if inside and sites_of(copy / inside):
            return OwnEnvironment(env)
        if not (leads_to(source, python.sites) or (inside and sites_of(source / inside))):
            return OwnEnvironment(env)
        python_environments.overlay(python, source, copy, spare)
    except (Refused, OSError) as error:
        return OwnEnvironment(env, f"its Python may import from the checkout ({error})")
    return OwnEnvironment(
        env | {"VIRTUAL_ENV": str(spare), "PATH": f"{spare / 'bin'}{os.pathsep}{env.get('PATH', path)}"}
    )


def way_back(commands: Sequence[str], env: Mapping[str, str], source: Path, copy: Path, state: "Snapshot") -> str:
    """Why these commands would run the original's code, whatever their environment. `state` is the copy's."""
    original = re.compile(re.escape(str(source)) + r"(?![\w.-])")
    for command in commands:
        if original.search(command.replace(str(copy), "")):
            return f"a check names the checkout, {source}"
        for word in dict.fromkeys(re.findall(r"[\w./+-]+", command)):  # any may be a program, as after `timeout 60`
            found = shutil.which(copy / word if "/" in word else word, path=env.get("PATH"))
            if found and _runs_from(Path(found), source, copy):
                return f"{shown(word)} runs from the checkout"
    for name in (*state.ignored, *state.files):
        link = copy / real(name)
        if link.is_symlink() and not link.resolve().is_relative_to(copy) and _holds_code_of(link.resolve(), source):
            return f"{name} is a link that leads to the checkout"
    return ""


def _within(path: Path, top: Path) -> Path | None:
    """As it is spelt, or through links. Only an absolute path is anywhere."""
    places = (Path(os.path.normpath(path)), path.parent.resolve() / path.name) if path.is_absolute() else ()
    return next((place.relative_to(top) for place in places if place.is_relative_to(top)), None)


def _repointed(name: str, value: str, source: Path, copy: Path) -> str:
    if _UNTOUCHED.fullmatch(name) or "/" not in value or len(value) > 100_000:
        return value
    # Everything lies in a repository at the home folder. Elsewhere, a set-up may yet make what a PATH names.
    even_missing = name.endswith("PATH") and not Path.home().is_relative_to(source)

    def moved(part: str) -> str:
        inside = _within(Path(part), source) if len(part) < 1000 else None
        if inside is None or Path(part).is_relative_to(copy):
            return part
        return str(copy / inside) if even_missing or os.path.exists(copy / inside) else part

    whole = moved(value)
    return whole if whole != value and os.pathsep not in value else os.pathsep.join(map(moved, value.split(os.pathsep)))


def _runs_from(program: Path, source: Path, copy: Path) -> bool:
    """As after `npm link` or `pipx install --editable`."""
    target = program.resolve()
    if target.is_relative_to(copy) or not target.is_file() or is_overlay(target.parent.parent):
        return False
    with target.open("rb") as file:
        is_script = file.read(2) == b"#!"
    return (is_script and leads_to(source, sites_of(target.parent.parent))) or _is_tracked(target, source)


def _holds_code_of(target: Path, source: Path) -> bool:
    if target.name == "node_modules":  # a workspace's packages are links in it
        packages = (package.resolve() for package in (*target.glob("*"), *target.glob("@*/*")) if package.is_symlink())
        return any(_is_tracked(package, source) for package in packages if not package.is_relative_to(target))
    return leads_to(source, sites_of(target)) or _is_tracked(target, source)


def _is_tracked(path: Path, source: Path) -> bool:
    git = git_at(source) if path.is_relative_to(source) else None
    return bool(git and git.attempt("ls-files", "--", f":(literal){path.relative_to(source)}")[1])
