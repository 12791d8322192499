"""Draws a writer's bounds from its tree, the home and the settings."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from neta.base.files import private_folder
from neta.confine.bounds import Access, Bounds, Rule
from neta.confine.home import Home, real
from neta.confine.sandbox import Kind

# /proc is where a program that makes a sandbox of its own writes its user map.
_SHARED = ("/tmp", "/var/tmp", "/dev", "/private/var/folders" if sys.platform == "darwin" else "/proc")
_INSTALLATION = (Path(__file__).parents[1], *([Path(sys.prefix)] if sys.prefix != sys.base_prefix else []))


@dataclass(frozen=True, kw_only=True)
class Territory:
    env: Mapping[str, str]
    root: Path  # of its working tree
    own: Sequence[Path] = ()  # its git directories and its scratch folder
    checkout: Path | None = None  # the person's, if the writer is isolated
    closed: Sequence[Path] = ()  # neta's files
    guarded: Sequence[Path] = ()  # closed where that costs nothing
    agent_state: Sequence[str] = ()  # these two as `Home.located` takes them
    agent_settings: Sequence[str] = ()
    writable: Sequence[str] = ()  # these two as the settings have them
    hidden: Sequence[str] = ()

    def bounds(self) -> Bounds:
        home, allowed = Home(self.env), self.paths(self.writable)
        hidden = self.paths(self.hidden) + (self.paths(self.hidden, self.checkout) if self.checkout else [])
        # Where the home is a repository, its ~/.config is a part of the checkout.
        state = home.caches() + ([] if _holds(self.checkout, home.path) else home.dot_folders())
        around = [
            *_rules("write", state),
            *home.linked_start_up(),
            *_rules("read", [*_INSTALLATION, *home.located(self.agent_settings)], firm=False),
            *home.start_up(),
        ]
        secrets = [real(path) for path, name in home.secrets() if real(name) not in allowed]
        usual = [
            *_rules("write", [*map(Path, _SHARED), *home.named("TMPDIR", "XDG_RUNTIME_DIR")]),
            *(rule for rule in around if not self._in_project(Path(rule.path), home)),
            *_rules("read", self.guarded, firm=False),
            *_rules("read", [home.path]),
            *_rules("write", home.located(self.agent_state)),
            *(Rule(str(path), "none", firm=not self._in_project(path, home)) for path in secrets),
            *_rules("read", [*self.closed, *filter(None, [self.checkout])]),
        ]
        usual = [rule for rule in usual if rule.path != os.devnull]  # where a variable or a link turns a file off
        return Bounds.of(
            [
                *(rule for rule in usual if not any(Path(rule.path).is_relative_to(top) for top in hidden)),
                *_rules("write", [self.root, *self.own, *allowed]),
                *_rules("none", hidden),
            ]
        )

    def paths(self, entries: Sequence[str], base: Path | None = None) -> list[Path]:
        """As a person writes them: from the home with `~`, or from the top of the tree."""
        return [real(self._path(entry, base or self.root)) for entry in entries]

    def _path(self, entry: str, base: Path) -> Path:
        top, _, rest = os.path.normpath(entry).partition("/")
        if top == "~":
            return Home(self.env).path / rest
        return (self.checkout or base if top == ".." else base) / entry  # a worktree has other neighbours

    def make_folders(self, kind: Kind) -> None:
        """The kernel takes no rule for a folder that is not there. What we cannot make, no tool could either."""
        home = Home(self.env)
        # With Landlock, closing ~/.config/git would cost every tool the right to make a folder beside it.
        folders = [*home.expected(), *([home.config / "git"] if kind == "bubblewrap" else [])]
        named = [*home.located(self.agent_state), *(path for path in self.paths(self.writable) if path.parent.is_dir())]
        folders += [path for path in named if not _names_a_file(path)]
        for folder in folders:
            if not os.path.lexists(folder) and not any(_holds(top, folder) for top in (self.root, self.checkout)):
                with suppress(OSError):
                    private_folder(folder)

    def _in_project(self, path: Path, home: Home) -> bool:
        """There the project's own rule decides, unless the project holds the whole home."""
        return any(_holds(top, path) and not _holds(top, home.path) for top in (self.root, self.checkout))


def _holds(top: Path | None, path: Path) -> bool:
    return top is not None and real(path).is_relative_to(top)


def _rules(access: Access, paths: Iterable[Path], firm: bool = True) -> Iterator[Rule]:
    return (Rule(str(real(path)), access, firm) for path in paths)


def _names_a_file(path: Path) -> bool:
    return bool(path.suffix) or path.name.endswith(("rc", "profile", "config", "history"))
