"""What a writer did that no diff shows: skipped hooks, git's config and hooks, and files inside ignored folders."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from neta.repo.activity import HOOK_SWITCHES, GitCommand, read_activity
from neta.repo.git import Git
from neta.repo.loose_files import is_derived
from neta.repo.names import real, shown

IGNORED_FILES = 5_000
_HOOKED = ("commit", "merge", "push", "pull", "rebase", "am")
_WITH_VALUE = re.compile(r"-[a-zA-Z]*[mFcCt]|--(message|file|author|date)")
_SHORT_NO_VERIFY = re.compile(r"-[aeiopqsvz]*n.*", re.DOTALL)


class Baseline(BaseModel):
    """Stored while a writer runs. Values may be secret, so it has only their digests."""

    version: Literal[1] = 1
    taken: float
    config: dict[str, str]
    hooks: dict[str, str]
    ignored: dict[str, list[str]]  # the files of each ignored folder, as they are shown


def baseline(git: Git, taken: float, ignored: Iterable[str] = ()) -> Baseline:
    """`ignored` is from a snapshot, which does not look inside folders."""
    words = git.records("config", "--list", "--show-scope", "-z")
    entries = [
        entry.partition("\n") for scope, entry in zip(words[::2], words[1::2], strict=True) if scope != "command"
    ]
    config: dict[str, str] = {}
    for key, _, value in entries:
        if not key.startswith("branch."):  # these come and go with branches
            name = shown(re.sub(r"//[^/]*@", "//", key))
            config[name] = _digest(os.fsencode(config.get(name, "") + value))
    config |= {f"info/{name}": digest for name, digest in _digests(git.common_dir / "info").items() if name != "refs"}
    chosen = [git.root / os.path.expanduser(value) for key, _, value in entries if key == "core.hookspath"]
    hooks = {
        name: digest for folder in (*chosen[-1:], git.common_dir / "hooks") for name, digest in _digests(folder).items()
    }
    folders = [name for name in ignored if real(name).endswith("/") and not is_derived(git.root / real(name))]
    share = IGNORED_FILES // max(len(folders), 1)  # so that a crowded one leaves room for the others
    files = {name: list(map(shown, islice(_files_in(git.root, real(name)), share))) for name in folders}
    return Baseline(taken=taken, config=config, hooks=hooks, ignored=files)


def departures(git: Git, before: Baseline, log: Path) -> Iterator[tuple[str, str]]:
    """Each with its heading in a report. Only git's trace says who did a thing, so the rest name nobody."""
    for command in read_activity(git, log, before.taken):
        yield from _skipped(command)
    now = baseline(git, before.taken)
    yield from (("git config changed while it worked", name) for name in _differing(before.config, now.config))
    yield from (("git hooks changed while it worked", name) for name in _differing(before.hooks, now.hooks))
    for folder, files in before.ignored.items():
        if os.path.lexists(git.root / real(folder)):  # or else the handoff names it
            gone = (name for name in files if not os.path.lexists(git.root / real(name)))
            yield from (("files that are gone from ignored folders", name) for name in gone)


def _skipped(command: GitCommand) -> Iterator[tuple[str, str]]:
    # A rebase runs `commit -n` by itself. An alias is a step of its own, whose name begins with _.
    steps = [step for step in command.hierarchy.split("/") if not step.startswith("_")]
    if (
        command.name not in _HOOKED
        or command.failed
        or not set(steps[:-1]).isdisjoint([*_HOOKED, "cherry-pick", "revert"])
    ):
        return
    given = command.argv[: command.argv.index("--")] if "--" in command.argv else command.argv
    start = given.index(command.name) if command.name in given else 0
    settings = [value.lower() for flag, value in pairwise(given[:start]) if flag == "-c"]
    options = [word for before, word in pairwise(given[start:]) if not _WITH_VALUE.fullmatch(before)]
    run = f"git {command.name}"
    if "--no-verify" in options or (command.name == "commit" and any(map(_SHORT_NO_VERIFY.fullmatch, options))):
        yield "skipped git hooks", f"{run} --no-verify"
    if any(setting.startswith("core.hookspath=") for setting in settings):
        yield "skipped git hooks", f"{run} with core.hooksPath overridden"
    for name, value in command.variables.items():
        if name in HOOK_SWITCHES and re.fullmatch(HOOK_SWITCHES[name], value):
            yield "skipped git hooks", f"{run} with {name}={value}"
    if "--no-gpg-sign" in options or any(re.fullmatch(r"commit\.gpgsign=(false|0|no|off)", each) for each in settings):
        yield "turned signing off", run


def _differing(old: dict[str, str], new: dict[str, str]) -> list[str]:
    what = {(True, True): "", (False, True): " (added)", (True, False): " (removed)"}
    return [name + what[name in old, name in new] for name in sorted({*old, *new}) if old.get(name) != new.get(name)]


def _digests(folder: Path) -> dict[str, str]:
    found = {}
    for name in islice(sorted(os.listdir(folder)), 200) if os.access(f"{folder}/.", os.R_OK) else ():
        with suppress(OSError):
            if (file := folder / name).is_file() and not name.endswith(".sample"):
                with file.open("rb") as content:
                    found[shown(name)] = _digest(content.read(1 << 20) + bytes([file.stat().st_mode >> 6 & 1]))
    return found


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _files_in(root: Path, folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(root / folder):
        if is_derived(Path(parent)):
            folders.clear()
        else:
            yield from (os.path.relpath(os.path.join(parent, name), root) for name in sorted(files))
