"""What a home holds: tools' state, which a writer may write; what starts programs, which it may not; and secrets."""

import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from neta.confine.bounds import Rule

_CACHES = (".cache", ".local/share", ".local/state", *(["Library/Caches"] if sys.platform == "darwin" else []))
# What a program makes on its first run. Inside the bounds it could not, since the home itself is read-only.
_STATE_OF = {
    "npm": ".npm", "yarn": ".yarn", "bun": ".bun", "deno": ".deno", "cargo": ".cargo", "rustup": ".rustup",
    "go": "go", "java": ".gradle", "mvn": ".m2", "gem": ".gem", "bundle": ".bundle", "dotnet": ".nuget",
    "mix": ".hex", "stack": ".stack", "cabal": ".cabal", "dart": ".pub-cache", "julia": ".julia", "sbt": ".sbt",
    **({"pnpm": "Library/pnpm", "xcodebuild": "Library/Developer"} if sys.platform == "darwin" else {}),
}  # fmt: skip
_STATE_VARIABLES = (
    "XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "CARGO_HOME", "CARGO_TARGET_DIR", "RUSTUP_HOME", "GOPATH",
    "GOCACHE", "GOMODCACHE", "GRADLE_USER_HOME", "PIP_CACHE_DIR", "UV_CACHE_DIR", "UV_PYTHON_INSTALL_DIR",
    "POETRY_CACHE_DIR", "PRE_COMMIT_HOME", "npm_config_cache", "NPM_CONFIG_CACHE", "PNPM_HOME", "YARN_CACHE_FOLDER",
    "CCACHE_DIR", "SCCACHE_DIR", "HF_HOME", "PLAYWRIGHT_BROWSERS_PATH",
)  # fmt: skip

# What a shell, an editor, git or the desktop runs or obeys when it starts.
_START_UP = (
    ".profile", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout", ".bash_aliases", ".bashrc.d", ".profile.d",
    ".bash", ".bash_it", ".oh-my-bash", ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".zsh", ".zshrc.d",
    ".oh-my-zsh", ".zprezto", ".zim", ".xprofile", ".gitconfig", ".git", ".git-templates", ".githooks", ".dotfiles",
    ".cfg", ".bin", ".vim", ".emacs.d", ".tmux", ".ssh", ".gnupg",
)  # fmt: skip
_IN_CONFIG = (
    "git", "autostart", "systemd", "environment.d", "fish", "zsh", "bash", "shell", "nushell", "nvim", "tmux", "zellij",
    "direnv", "gh",
)  # fmt: skip
_IN_DATA = ("systemd", "applications", "bash-completion", "chezmoi", "yadm", "keyrings")

_SECRETS = (
    ".aws", ".azure", ".kube", ".oci", ".cloudflared", ".password-store", ".vault-token", ".s3cfg", ".boto",
    ".terraform.d/credentials.tfrc.json",
)  # fmt: skip
_SECRETS_IN_CONFIG = ("gcloud", "doctl", "hcloud", "rclone", "sops/age")
_SECRET_VARIABLES = (
    "AWS_SHARED_CREDENTIALS_FILE", "AZURE_CONFIG_DIR", "CLOUDSDK_CONFIG", "GOOGLE_APPLICATION_CREDENTIALS",
    "KUBECONFIG",
)  # fmt: skip
_PUBLIC_IN_SSH = ("*.pub", "config*", "*.conf", "*.config", "known_hosts*", "allowed_signers", "authorized_keys*")
_ENTRIES = 500  # of one folder, looked at one by one


def real(path: os.PathLike[str] | str) -> Path:
    return Path(os.path.realpath(path))


class Home:
    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env
        self.path = real(env.get("HOME") or Path.home())
        self.config = next(self.named("XDG_CONFIG_HOME"), self.path / ".config")
        self.data = next(self.named("XDG_DATA_HOME"), self.path / ".local/share")
        self._configs = list(dict.fromkeys([self.path / ".config", self.config]))
        self._known = {self.path / name for name in (*_CACHES, *_STATE_OF.values(), ".config", ".local")}

    def named(self, *variables: str) -> Iterator[Path]:
        """The absolute paths that these variables hold."""
        values = (value for name in variables for value in self._env.get(name, "").split(os.pathsep))
        return (Path(value) for value in values if os.path.isabs(value))

    def caches(self) -> list[Path]:
        return self._beneath(
            [*(self.path / n for n in (*_CACHES, *_STATE_OF.values())), *self.named(*_STATE_VARIABLES)]
        )

    def dot_folders(self) -> list[Path]:
        """Not ~/.local as a whole, which holds bin. A link counts unless it leads to the person's ordinary folders."""
        found = [path for path in _entries(self.path, ".") if path.name != ".local"]
        found += [path for path in _entries(self.path / ".local") if path.name != "bin"]
        ordinary = [path for path in found if self._top(real(path)).name[:1] not in ("", ".")]
        return self._beneath([*(p for p in found if p.is_dir() and p not in ordinary), *self._configs])

    def expected(self) -> list[Path]:
        """The folders that ordinary work needs to find."""
        path = self._env.get("PATH")
        installed = [name for program, name in _STATE_OF.items() if shutil.which(program, path=path)]
        named = self.named(*(name for name in _STATE_VARIABLES if name != "PLAYWRIGHT_BROWSERS_PATH"))
        return [*(self.path / name for name in (*_CACHES, *installed)), self.config, *named]

    def located(self, entries: Iterable[str]) -> Iterator[Path]:
        """Each is from the home, or from `$VARIABLE` if that is set; `$VARIABLE|.folder/file` gives both."""
        for entry in entries:
            top, _, rest = entry.partition("/")
            places = (
                next(self.named(name[1:]), None) if name[0] == "$" else self.path / name for name in top.split("|")
            )
            yield from (place / rest for place in islice(filter(None, places), 1))

    def start_up(self) -> Iterator[Rule]:
        folders = [config / name for config in self._configs for name in _IN_CONFIG]
        for path in (*folders, *(self.path / name for name in (*_START_UP, ".local/bin", "Library/LaunchAgents"))):
            yield Rule(str(real(path)), "read")
        for path in self.named("ZDOTDIR", "BASH_ENV", "ENV", "GIT_CONFIG_GLOBAL", "GNUPGHOME", "XDG_BIN_HOME"):
            yield Rule(str(real(path)), "read")
        yield from (Rule(str(real(self.data / name)), "read", firm=False) for name in _IN_DATA)

    def linked_start_up(self) -> Iterator[Rule]:
        """Where dotfiles that are links really are. A dot-folder that holds them is no tool's state."""
        folders = [config / name for config in self._configs for name in _IN_CONFIG]
        files = [*_entries(self.path, "."), *(entry for folder in folders for entry in _entries(folder))]
        for link in (*(file for file in files if not file.is_dir()), *folders):
            if link.is_symlink() and (link.is_file() or link.is_dir()):
                top = self._top(target := real(link))
                yield Rule(str(target), "read", firm=False)
                if top.name.startswith(".") and top not in self._known and link.name in (*_START_UP, "git", "fish"):
                    yield Rule(str(top), "read")

    def secrets(self) -> Iterator[tuple[Path, Path]]:
        """Each with the path that a person would name to allow it."""
        whole = [self.path / name for name in _SECRETS]
        whole += [config / name for config in self._configs for name in _SECRETS_IN_CONFIG]
        yield from ((path, path) for path in (*whole, *self._beneath(list(self.named(*_SECRET_VARIABLES)))))
        for gnupg in (self.path / ".gnupg", *self.named("GNUPGHOME")):
            yield from ((gnupg / name, gnupg) for name in ("private-keys-v1.d", "secring.gpg"))
        ssh = self.path / ".ssh"
        keys = list(islice(_private_files(ssh), _ENTRIES))
        yield from ((path, ssh) for path in (keys if len(keys) < _ENTRIES else [ssh]))

    def _beneath(self, paths: list[Path]) -> list[Path]:
        """A variable or a link may lead to the home itself, or above it."""
        return [path for path in paths if not self.path.is_relative_to(real(path))]

    def _top(self, path: Path) -> Path:
        """The entry of the home that holds a path. For one that lies elsewhere, a path with no name."""
        return self.path / path.relative_to(self.path).parts[0] if self.path in path.parents else Path()


def _entries(folder: Path, prefix: str = "") -> list[Path]:
    with suppress(OSError):
        return [folder / name for name in sorted(os.listdir(folder)) if name.startswith(prefix)][:_ENTRIES]
    return []


def _private_files(ssh: Path) -> Iterator[Path]:
    """ssh needs the rest: its config, the known hosts, public keys and the sockets of its agent."""
    for parent, _, names in os.walk(ssh):
        public = os.path.basename(parent) in ("config.d", "conf.d")
        for name in () if public else names:
            with suppress(OSError):
                is_file = stat.S_ISREG(os.stat(path := Path(parent, name)).st_mode)
                if is_file and not any(fnmatchcase(name, pattern) for pattern in _PUBLIC_IN_SSH):
                    yield path
    yield from (entry for entry in _entries(ssh) if entry.is_symlink() and entry.is_dir())
