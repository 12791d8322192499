"""All that one worker has on the far side, as a hub's workspace has it for a local one."""

import json
import os
import time
from dataclasses import replace
from pathlib import Path

from neta.backends.backend import Backend
from neta.backends.catalog import clean_environment
from neta.backends.project_files import ALLOWED_PARTS
from neta.backends.specs import WorkerSpec
from neta.base.files import private_folder, write_private
from neta.base.home import own_command
from neta.confine.notes import leave_note, read_notes
from neta.confine.sandbox import detect
from neta.confine.trees import ProcessTrees
from neta.places.bounds import draw_bounds
from neta.places.far.folder import WorkerFolder
from neta.places.members import COPIES, install_command, member_environment
from neta.places.messages import Checking, Doubts, Opening
from neta.places.site import ThisMachine
from neta.repo import landing
from neta.repo.activity import marking, read_activity
from neta.repo.authorship import between, is_new, makers
from neta.repo.conduct import Baseline, baseline, departures
from neta.repo.environment import OwnEnvironment, own_environment, way_back
from neta.repo.layout import find_layout
from neta.repo.loose_files import uncommitted_code
from neta.repo.snapshot import take
from neta.settings.model import WriterSettings


class Workplace:
    """Its methods block."""

    def __init__(self, opening: Opening, folder: WorkerFolder, socket: str, port: int | None) -> None:
        self.opening, self.folder, self._socket, self._port = opening, folder, socket, port
        self.trees, self.sandbox = ProcessTrees(folder.path), detect()
        self.directory = folder.tree / opening.subfolder
        self.confined = opening.writer and opening.confine and self.sandbox.enforced
        self._writers = WriterSettings.model_validate(opening.writers)
        self._scratch = folder.path / "scratch"
        self._git_log, self._baseline = self._scratch / ".git-commands", folder.path / "baseline.json"
        # A cluster's nodes often share the person's home, and so see the checkout.
        checkout = Path(opening.checkout)
        self._checkout = find_layout(checkout) if os.path.exists(checkout / ".git") else None
        self._backend: Backend | None = None
        self._title = ""
        self._model: str | None = None
        os.environ[ALLOWED_PARTS] = " ".join(opening.allowed_parts)
        # For a backend that looks whether it has a key. The other two would move this process's own files.
        os.environ.update({name: value for name, value in opening.env.items() if name not in ("HOME", "NETA_DIR")})
        if folder.path.exists():
            self.trees.end_leftovers()
        install_command(folder.path)

    def staff(self, backend: Backend, title: str, model: str | None) -> None:
        self._backend, self._title, self._model = backend, title, model
        if self.opening.writer and not self._baseline.exists():
            write_private(self._baseline, baseline(self.folder.git, time.time()).model_dump_json())

    def _environment(self) -> OwnEnvironment:
        opening, scratch = self.opening, private_folder(self._scratch)
        base = member_environment(clean_environment() | opening.env, self.folder.path, self._socket, scratch)
        base |= {"NETA_WORKER_ID": opening.worker, "NETA_WORKER_TOKEN": opening.token}
        base |= {COPIES: json.dumps(opening.copies), ALLOWED_PARTS: os.environ[ALLOWED_PARTS]}
        base |= ({"NETA_PORT": str(self._port)} if self._port else {}) | (
            marking(self._git_log) if opening.writer else {}
        )
        if self._checkout:
            return own_environment(base, self._checkout.root, self.folder.tree, self.directory, scratch / ".python")
        return OwnEnvironment(base | {"PWD": str(self.directory), "GIT_CEILING_DIRECTORIES": str(self.folder.path)})

    def site(self) -> ThisMachine:
        tree = find_layout(self.directory)
        spec = WorkerSpec(
            directory=self.directory,
            protected=[*tree.protected, *(self._checkout.protected if self._checkout else [])],
            scratch=self._scratch,
            folder=private_folder(self.folder.path / "agent"),
            session_folder=self.folder.path,
            sandbox=self.sandbox,
            env=self._environment().variables,
            relay=own_command("relay", self._socket),
            title=self._title,
            writer=self.opening.writer,
            model=self._model,
            deny=self._writers.deny,
            ask=self._writers.ask,
        )
        if self.confined:
            spec = replace(spec, bounds=draw_bounds(spec, self._writers, self._backend, tree, self._checkout))
        return ThisMachine(self.trees, self.opening.worker, spec, self.folder.tree)

    def made(self, head: str) -> list[str]:
        """The commits that its own processes made."""
        git = self.folder.git
        commits = between(git, self.folder.record.worktree.base, head)
        made = makers(git, commits, read_activity(git, self._git_log))
        return [commit.id for commit in commits if is_new(commit, made.get(commit.id))]

    def unfit(self, generated: list[str]) -> str:
        try:
            landing.committed_tip(self.folder.record.worktree, generated)
        except landing.Unfit as obstacle:
            return str(obstacle)
        return ""

    def doubts(self, checking: Checking) -> Doubts:
        git, own, since = self.folder.git, self._environment(), self.folder.record.checked_at
        state = take(git)
        code = uncommitted_code(git, state, since, checking.uncommitted_code, checking.generated)
        source = self._checkout and self._checkout.root
        doubt = own.doubt or (source and way_back(checking.commands, own.variables, source, self.folder.tree, state))
        return Doubts(code, doubt or "")

    def take_notes(self) -> dict[str, list[str]]:
        """What it was refused, and what it did that no diff shows."""
        if self._baseline.exists():
            before = Baseline.model_validate_json(self._baseline.read_bytes())
            for heading, item in departures(self.folder.git, before, self._git_log):
                leave_note(self._scratch, heading, item)
            self._baseline.unlink()
        return read_notes(self._scratch)
