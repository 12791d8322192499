"""An agent that is known by its profile alone. It has no hooks of ours, so the kernel confines its whole process."""

import json
import os
import re
from dataclasses import replace
from pathlib import Path

from neta.acp.client import AcpClient
from neta.acp.peer import Json, RpcError
from neta.backends.asking import EDIT
from neta.backends.backend import Backend
from neta.backends.described_project import DescribedProject
from neta.backends.dialect import DescribedDialect, Dialect
from neta.backends.failures import Cause, cause_in, words_of
from neta.backends.project_files import ProjectFiles
from neta.backends.specs import SERVER, AgentCommand, AgentPlace, WorkerSpec
from neta.base.errors import Refused
from neta.base.files import private_folder, write_private
from neta.confine.home import Home, real
from neta.settings.model import BackendSettings

_SERVERS = "{servers}"


def under(folder: str, names: str) -> tuple[str, ...]:
    return tuple(f"{folder}/{name}" for name in names.split())


class DescribedBackend(Backend):
    def __init__(self, name: str, settings: BackendSettings, directory: Path = Path()) -> None:
        super().__init__(name, settings, directory)
        self.profile = replace(self.profile, bounded_whole=True)

    def command(self) -> list[str]:
        if missing := self.missing():
            raise Refused(missing)
        return super().command() if self.profile.bridge else [self.cli]

    def project_files(self, directory: Path) -> ProjectFiles:
        return DescribedProject(
            directory, self.directory, {**os.environ, **self.settings.env}, self.profile.project_files
        )

    def dialect(self, spec: WorkerSpec) -> Dialect:
        return DescribedDialect(self.profile)

    def prepare(self, spec: WorkerSpec) -> AgentCommand:
        profile = self.profile
        if withheld := self.project_files(spec.directory).left_out:
            raise Refused(f"It cannot be kept from obeying this project's files, so it does not start {withheld}")
        if not profile.asks_before_edits:
            self._refuse_unasked_edits(spec)
        file = str(self._servers_file(spec)) if self._reads_servers else ""
        env = {name: value.replace(_SERVERS, file) for name, value in profile.variables.items()}
        if profile.sandbox_variable and not spec.free and spec.sandbox.enforced:
            env[profile.sandbox_variable] = "false"
        return AgentCommand([argument.replace(_SERVERS, file) for argument in profile.arguments], env)

    def _refuse_unasked_edits(self, spec: WorkerSpec) -> None:
        fault = f"{self.profile.title} edits files without asking"
        if not spec.writer and not spec.sandbox.enforced:
            raise Refused(f"{fault}, and no sandbox works here to stop it. See `neta doctor`, or use another backend.")
        if spec.writer and (rule := next((rule for rule in spec.ask if rule.split()[0] == EDIT), None)):
            raise Refused(f"{fault}, so `{rule}` in writers.ask would not hold. Use another backend.")

    def start(self, spec: WorkerSpec) -> AgentCommand:
        command = super().start(spec)
        if spec.writer:
            return command
        home = Home(command.env)
        # Made now: Landlock allows nothing new in a folder that holds the repository, as the home often does.
        state = [private_folder(folder) for folder in home.located(self.profile.state)]
        # Where the home itself is the repository, its state is let out, but not the settings in that.
        inside = [f for f in state if any(real(top) in real(f).parents for top in spec.protected)]
        files = [file for file in home.located(self.profile.settings_files) if file.exists()]
        settings = [file for file in files if any(folder in file.parents for folder in inside)]
        argv = spec.sandbox.wrap(command.argv, [*spec.protected, *settings], [spec.scratch, *inside])
        return replace(command, argv=argv)

    @property
    def _reads_servers(self) -> bool:
        return any(_SERVERS in word for word in (*self.profile.arguments, *self.profile.variables.values()))

    def _servers_file(self, place: AgentPlace) -> Path:
        ours = {SERVER: {"command": place.relay[0], "args": place.relay[1:]}} if place.relay else {}
        servers = {name: {**entry, **self.profile.server_options} for name, entry in ours.items()}
        return write_private(place.folder / "mcp.json", json.dumps({"mcpServers": servers}))

    def servers(self, place: AgentPlace) -> list[Json]:
        return [] if self._reads_servers else super().servers(place)

    async def configure(self, client: AcpClient, spec: WorkerSpec) -> None:
        if self.profile.mode:  # whatever it says that its mode is: the user's settings may overrule that
            await client.set_mode(self.profile.mode)

    def cause_of(self, error: RpcError) -> Cause:
        if self.profile.logged_out and re.search(self.profile.logged_out, words_of(error)):
            return Cause.LOGIN
        return cause_in(f"{error.code} {error.message} {error.data or ''}")  # the code may be the provider's status

    def resume_arguments(self, conversation: str) -> list[str]:
        return [argument.replace("{session}", conversation) for argument in self.profile.resume]

    def can_lead(self) -> bool:
        return False
