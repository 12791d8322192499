"""Harbor agents: `neta_harbor:Neo` is Neo alone, and `neta_harbor:Team` is a leader with workers.

This runs in Harbor's own Python, and so imports nothing of neta's. docs/harbor.md has the method.
"""

import json
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any

from harbor.agents.installed.base import BaseInstalledAgent, with_prompt_template
from harbor.environments.base import BaseEnvironment
from harbor.models.agent.context import AgentContext

CLONE = Path(__file__).resolve().parents[2]
FILES = "/installed-agent/neta"
_PACKAGED = ("neta", "roles", "flavors", "pyproject.toml", "README.md", "requirements.lock")
_TIERS = ("apprentice", "journeyman", "expert", "architect")
_KEYS = {
    "anthropic": "ANTHROPIC_API_KEY",
    "openai": "OPENAI_API_KEY",
    "custom-openai": "OPENAI_API_KEY",
    "gemini": "GEMINI_API_KEY",
    "ollama-cloud": "OLLAMA_API_KEY",
    "openrouter": "OPENROUTER_API_KEY",
    "opencode": "OPENCODE_API_KEY",
    "opencode-go": "OPENCODE_API_KEY",
}
# uv brings a Python where the image's is too old, and the task's own packages stay as they are.
_INSTALL = f"""set -e
export UV_PYTHON_INSTALL_DIR={FILES}/python PATH="$PATH:{FILES}/uv/bin"
command -v uv >/dev/null || python3 -m pip install -q --target {FILES}/uv uv ||
  curl -LsSf https://astral.sh/uv/install.sh | UV_UNMANAGED_INSTALL={FILES}/uv/bin sh
cd {FILES}/source
uv venv -q --python '>=3.11' {FILES}/venv
uv pip install -q --python {FILES}/venv --constraint requirements.lock .
chmod -R a+rX {FILES}"""


class _Installed(BaseInstalledAgent):
    def __init__(self, *args: Any, neo_config: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        provider, _, model = (self.model_name or "").partition("/")
        if not model:
            raise ValueError("Name the model as PROVIDER/MODEL, such as `-m anthropic/claude-sonnet-5-6`.")
        self._neo_config = {**_read_object(neo_config), "provider": provider, "model": model}

    def get_version_command(self) -> str:
        return f"{_program('neta')} --version"

    def parse_version(self, stdout: str) -> str:
        return stdout.split()[-1]

    async def install(self, environment: BaseEnvironment) -> None:
        await self.ensure_system_dependencies(environment, ("bash", "curl", "git"))
        await self.exec_as_root(environment, f"mkdir -p {FILES}/source")
        with tempfile.TemporaryDirectory() as folder:
            for name in _PACKAGED:
                if (CLONE / name).is_dir():
                    shutil.copytree(CLONE / name, Path(folder, name), ignore=shutil.ignore_patterns("__pycache__"))
                else:
                    shutil.copy(CLONE / name, folder)
            await environment.upload_dir(folder, f"{FILES}/source")
        await self.exec_as_root(environment, _INSTALL)

    async def configure(self, environment: BaseEnvironment) -> None:
        await self.exec_as_root(environment, f"mkdir -p {FILES}")
        await self._save_in_home(environment, ".neo/config.json", self._neo_config)

    async def _send(self, environment: BaseEnvironment, name: str, text: str) -> str:
        """As a file, so that no text is ever part of a command line."""
        path = f"{FILES}/{name}"
        await self._upload_config_text(environment, content=text, remote_path=path, filename=name)
        return path

    async def _save_in_home(self, environment: BaseEnvironment, name: str, content: dict[str, Any]) -> None:
        sent = await self._send(environment, Path(name).name, json.dumps(content))
        await self.exec_as_agent(environment, f"umask 077 && mkdir -p ~/{Path(name).parent} && cp {sent} ~/{name}")

    async def _work(self, environment: BaseEnvironment, instruction: str, command: str, then: str = "true") -> None:
        """An agent that gave up is scored on what it left. One that printed no result never ran, which is an error."""
        task, logs = await self._send(environment, "task.md", instruction), self.environment_logs_dir
        variable = self._neo_config.get("api_key_env") or _KEYS.get(self._neo_config["provider"])
        key = variable and self._get_env(variable)
        await self.exec_as_agent(
            environment,
            f"{command} < {task} > {logs}/result.json 2> {logs}/progress.txt; {then}; "
            f"test -s {logs}/result.json || {{ tail -n 20 {logs}/progress.txt; exit 1; }}",
            env={variable: key} if key else None,
        )
        result = json.loads((await self.exec_as_agent(environment, f"cat {logs}/result.json")).stdout)
        if fault := self._fault(result):
            # Harbor reads the kind of error from the output, and can then retry a rate limit.
            await self.exec_as_agent(environment, f"printf '%s\\n' {shlex.quote(fault)}; exit 1")

    def _fault(self, result: dict[str, Any]) -> str | None:
        """Why the run says nothing of the agent, if so."""
        raise NotImplementedError

    def _result(self) -> dict[str, Any]:
        """Empty if Harbor's time limit cut the run short."""
        file = self.logs_dir / "result.json"
        return json.loads(file.read_bytes()) if file.is_file() and file.stat().st_size else {}


class Neo(_Installed):
    @staticmethod
    def name() -> str:
        return "neo"

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        await self._work(environment, instruction, f"{_program('neo')} run - --yes --full-access --json")

    def _fault(self, result: dict[str, Any]) -> str | None:
        return str(result["error"]) if result["stop"] == "error" else None

    def populate_context_post_run(self, context: AgentContext) -> None:
        if result := self._result():
            usage = result["usage"]
            context.n_input_tokens, context.n_cache_tokens = usage["input_tokens"], usage["cache_read_tokens"]
            context.n_output_tokens, context.cost_usd = usage["output_tokens"], usage["usd"]
            context.metadata = {"stop": result["stop"]}


class Team(_Installed):
    def __init__(self, *args: Any, settings: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        given = _read_object(settings)
        usual = {"leader": {"backend": "neo"}, "tiers": {tier: {"backend": "neo"} for tier in _TIERS}}
        self._settings = {**given, **{key: {**value, **given.get(key, {})} for key, value in usual.items()}}

    @staticmethod
    def name() -> str:
        return "neta"

    async def configure(self, environment: BaseEnvironment) -> None:
        await super().configure(environment)
        await self._save_in_home(environment, ".neta/settings.json", self._settings)

    @with_prompt_template
    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        report = f"{_program('neta')} report > {self.environment_logs_dir}/report.md"
        await self._work(environment, instruction, f"{_program('neta')} run - --json", report)

    def _fault(self, result: dict[str, Any]) -> str | None:
        return None if result["finished"] or result["workers"] else str(result["problem"])

    def populate_context_post_run(self, context: AgentContext) -> None:
        # neta does not know what its leader cost, and the workers' share must not pass for the whole.
        if result := self._result():
            context.metadata = {"finished": result["finished"], "problem": result["problem"]}
            context.metadata |= {"workers": len(result["workers"]), "workers_usage": result["usage"]}


def _program(name: str) -> str:
    """Ours, or the image's own under `skip_install`. The agent's commands keep the task's PATH."""
    return f'"$(PATH={FILES}/venv/bin:$PATH; command -v {name} || echo {name})"'


def _read_object(file: str | None) -> dict[str, Any]:
    try:
        found = json.loads(Path(file).expanduser().read_bytes()) if file else {}
    except (OSError, TypeError, ValueError) as error:
        raise ValueError(f"Cannot read {file}: {error}. Name a file of plain JSON.") from error
    if not isinstance(found, dict):
        raise ValueError(f"{file} must hold a JSON object.")
    return found
