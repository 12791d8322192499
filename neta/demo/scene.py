"""A scratch home whose only agent is Neo on the scripted model, and repositories beside it."""

import json
import os
import shutil
import site
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from neta.backends.catalog import BUILT_IN
from neta.base.errors import Refused
from neta.base.files import private_folder, write_private
from neta.base.tiers import TIERS
from neta.demo.model import scripted_model
from neta.demo.script import Conversation, Step

# Nothing else of the user's environment comes along: no key, no proxy, no multiplexer.
_CARRIED = ("PATH", "LANG", "LC_ALL", "TERM", "PYTHONPATH", "LD_LIBRARY_PATH")


@dataclass(frozen=True)
class Scene:
    home: Path
    env: dict[str, str]

    def repository(self, name: str, files: dict[str, str], message: str) -> Path:
        for file, text in files.items():
            write_private(self.home / name / file, text)
        if self.run(self.home / name, "sh", "-c", 'git init -q && git add . && git commit -qm "$0"', message):
            raise Refused("git could not make the demo's repository. Its own words are above.")
        return self.home / name

    def run(self, directory: Path, *argv: str) -> int:
        return subprocess.call(argv, cwd=directory, env=self.env, stdin=subprocess.DEVNULL, stderr=subprocess.STDOUT)


@contextmanager
def scene(
    next_step: Callable[[Conversation], Step], settings: dict[str, object], config: dict[str, object]
) -> Iterator[Scene]:
    """`settings` are neta's, and `config` is Neo's."""
    if not shutil.which("git"):
        raise Refused("The demo needs git. Install it, then run the demo again.")
    with tempfile.TemporaryDirectory(prefix="neta-demo-") as folder, scripted_model(next_step) as url:
        home = Path(folder, "home").resolve()
        git = "[user]\nname = neta demo\nemail = demo@example.invalid\n[init]\ndefaultBranch = main\n"
        write_private(home / ".gitconfig", git)
        config = {"provider": "custom-openai", "model": "scripted", "base_url": url, **config}
        write_private(home / ".neo/config.json", json.dumps(config))
        only_neo = {
            "tiers": {tier: {"backend": "neo"} for tier in TIERS},
            "backends": {name: {"disabled": True} for name in BUILT_IN if name != "neo"},
        }
        settings = {"mux": {"mode": "none"}, "notifications": False, **only_neo, **settings}
        write_private(home / ".neta/settings.json", json.dumps(settings))
        env = {name: os.environ[name] for name in _CARRIED if name in os.environ}
        scratch = str(private_folder(Path(folder, "tmp")))
        yield Scene(home, env | {"HOME": str(home), "TMPDIR": scratch, "PYTHONUSERBASE": site.getuserbase()})
