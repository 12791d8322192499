"""The shape of settings.json. docs/settings.schema.json is generated from it."""

import re
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field
from pydantic.alias_generators import to_camel

from neta.base.tiers import tier_named
from neta.settings.validation import Saved, listed

Value = TypeVar("Value")


def _lowered(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _as_text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("a NUL character cannot be passed to a program; remove it")
    return text


def _model_id(text: str) -> str:
    # Strict, since an untrusted project may set one, and it can reach a command line.
    if not re.fullmatch(r"\w[\w.:/@+=,\[\]-]{0,199}", text.strip()):
        raise ValueError("this is not a model id; `neta models` lists them")
    return text.strip()


def _by_tier(value: object) -> object:
    if not isinstance(value, dict):
        return value
    by_tier: dict[str, Any] = {}
    for word, entry in value.items():
        if (tier := tier_named(word)) in by_tier:
            raise ValueError(f"the tier {tier} is set twice, once as '{word}'; keep one")
        by_tier[tier] = entry
    return by_tier


Word = Annotated[str, BeforeValidator(_as_text), AfterValidator(_without_nul)]
Words = Annotated[list[Word], BeforeValidator(listed)]
Commands = Annotated[Words, AfterValidator(lambda lines: [line for line in lines if line.strip()])]
ModelId = Annotated[str, AfterValidator(_model_id)]
BackendName = Annotated[str, Field(pattern=r"^\w[\w.-]{0,39}$")]
Variable = Annotated[str, Field(pattern=r"^[^=\x00]+$")]
# It is given to a program as an argument, which must not pass for an option.
Operand = Annotated[str, Field(pattern=r"^[^-\s\x00][^\s\x00]{0,499}$")]
ByTier = Annotated[dict[str, Value], BeforeValidator(_by_tier)]
MuxMode = Literal["auto", "tmux", "zellij", "none"]
PlaceKind = Literal["ssh", "container", "slurm", "kubernetes", "command"]
PLACE_KINDS: tuple[PlaceKind, ...] = get_args(PlaceKind)
HERE = "local"  # this machine, as a place


class Section(Saved):
    model_config = ConfigDict(alias_generator=to_camel, frozen=True, allow_inf_nan=False)


class LeaderSettings(Section):
    backend: str | None = Field(None, description="The CLI that leads. Unset: ask at launch.")
    strict_mcp: bool = Field(False, description="Hide your other MCP servers from the leader.")
    exec: Annotated[Literal["ask", "allow"], BeforeValidator(_lowered)] = Field(
        "ask", description="Whether the leader's CLI asks you before neta_exec."
    )


class WriterSettings(Section):
    deny: Commands = Field(["git push", "sudo"], description="Command prefixes that no worker may run.")
    isolated: bool = Field(False, description="Writers work in worktrees, unless the leader says otherwise.")
    land: Annotated[Literal["auto", "hold"], BeforeValidator(_lowered)] = Field(
        "auto", description="hold: every change is held, and only you can land one."
    )
    required_checks: Commands = Field([], description="Shell commands that check every writer, whatever its own are.")
    confine: bool | None = Field(
        None,
        description="Keeps writers to their tree. Unset: yes, except under `neta mcp` and a plain `neta run`.",
    )
    writable: Words = Field([], description="More paths that a confined writer may write.")
    hidden: Words = Field([], description="More paths that a confined writer may not read.")
    ask: Commands = Field([], description="Command prefixes, or `edit PATH`, that wait for your permission.")


class CopySettings(Section):
    ignored: Words = Field([], alias="copy", description="Ignored paths to copy into a worktree or a try copy.")
    setup: Commands = Field([], description="Shell commands that make such a copy ready to build.")
    ports: int = Field(10, ge=0, le=1000, description="How many ports each has to itself, from NETA_PORT.")


class MuxSettings(Section):
    mode: Annotated[MuxMode, BeforeValidator(_lowered)] = Field("auto", description="The terminal multiplexer.")
    panes: bool = Field(True, description="Give each worker a tab.")


class TierSettings(Section):
    backend: str | None = Field(None, description="Pins the tier to a backend. Unset: spread.")
    model: ModelId | None = Field(None, description="A model id, or model[effort].")
    fallback: Words = Field([], description="Where a pinned tier's work may move at a usage limit.")
    place: str | None = Field(None, description="The entry of `places` where its workers run. Unset: this machine.")


class ResumeSettings(Section):
    command: Word | None = Field(None, description="The program that opens a worker's conversation for a person.")
    args: Words = Field([], description="Its arguments; {session} stands for the conversation's id.")


class ProfileSettings(Section):
    login: Word | None = Field(None, description="The command that logs in, for messages to name.")
    memory_mb: int | None = Field(None, ge=1, description="What one worker takes, to tell how many fit.")
    shell_reaches_hub: bool | None = Field(None, description="Whether its shell can run `neta` commands.")
    cancel_stops_commands: bool | None = Field(None, description="Whether a cancelled turn's commands end.")


class BackendSettings(Section):
    command: Word | None = Field(None, description="A program that speaks ACP on stdio.")
    args: Words = Field([], description="Its arguments.")
    env: dict[Variable, Word] = Field({}, description="Variables to set for it.")
    model_args: Words = Field([], description="Arguments that select a model; {model} stands for its id.")
    model_env: Variable | None = Field(None, description="The variable that selects a model.")
    tier_models: ByTier[ModelId] = Field({}, description="The model that each tier means on this backend.")
    read_only_args: Words = Field([], description="Further arguments for a reader.")
    writer_args: Words = Field([], description="Further arguments for a writer.")
    resume: ResumeSettings = Field(default_factory=lambda: ResumeSettings(), description="For `neta attach`.")
    profile: ProfileSettings = Field(default_factory=lambda: ProfileSettings(), description="How it behaves.")
    disabled: bool = Field(False, description="Never lead or work with this backend.")


class KubernetesSettings(Section):
    image: Operand = Field(description="An image that has neta, git and the agents.")
    context: Operand | None = Field(None, description="Of your kubeconfig. Unset: the current one.")
    namespace: Operand | None = Field(None, description="Unset: the context's.")
    secret: Operand | None = Field(None, description="A Secret whose keys become the pod's variables.")
    resources: dict[str, dict[str, Word]] = Field({}, description="The container's requests and limits.")


class PlaceSettings(Section):
    ssh: Operand | None = Field(None, description="A host, as you would give it to ssh.")
    ssh_args: Words = Field([], description="Further arguments for ssh.")
    container: Operand | None = Field(None, description="An image that has neta, git and the agents.")
    engine: Word | None = Field(None, description="podman, docker, or a path. Unset: whichever is installed.")
    container_args: Words = Field([], description="Further arguments for the engine's `run`.")
    slurm: Words | None = Field(None, description="Arguments for srun.")
    kubernetes: KubernetesSettings | None = Field(None, description="Each worker is a Job.")
    command: Annotated[Words, Field(min_length=1)] | None = Field(
        None, description="A prefix that runs a command with its stdio."
    )
    program: Operand | None = Field(None, description="The path of neta there, if it is not on the PATH.")
    env: Annotated[list[Variable], BeforeValidator(listed)] = Field(
        [], max_length=200, description="Names of the only variables of yours that are sent."
    )
    backends: Words = Field([], description="The agents that it has. Unset: those of this machine.")
    workers: int = Field(8, ge=1, le=2000, description="How many of a session's workers it runs at once.")
    lease_seconds: float = Field(60, ge=1, le=86400, description="How long either end waits on a silent link.")
    start_seconds: float | None = Field(None, gt=0, description="How long it may take to answer. Unset: by its kind.")
    deadline_seconds: int = Field(86400, ge=1, le=30 * 86400, description="After this, a link ends come what may.")

    @property
    def kind(self) -> PlaceKind:
        return next(kind for kind in PLACE_KINDS if getattr(self, kind) is not None)


def fault_in_place(place: PlaceSettings) -> str | None:
    """Of a whole entry: a project's settings may hold only a part of one."""
    kinds = [kind for kind in PLACE_KINDS if getattr(place, kind) is not None]
    if len(kinds) != 1:
        return f"give exactly one of {', '.join(PLACE_KINDS)}" + (f"; it has {' and '.join(kinds)}" if kinds else "")
    needs = {"sshArgs": (place.ssh_args, "ssh"), "engine": (place.engine, "container")}
    needs["containerArgs"] = (place.container_args, "container")
    return next(
        (f"{key} goes only with {kind}" for key, (given, kind) in needs.items() if given and kind != kinds[0]), None
    )


class LimitSettings(Section):
    startup_seconds: float = Field(120, gt=0, description="How long an agent may take to become ready.")
    stall_seconds: float = Field(600, gt=0, description="Silence after which the leader is told of a stall.")
    verify_seconds: float = Field(1800, gt=0, description="How long one verify or setup command may run.")
    idle_seconds: float = Field(43200, gt=0, description="Idle time after which a session of `neta start` ends.")
    running_workers: int | None = Field(None, ge=1, description="Workers at once. Unset: as many as fit in memory.")
    pull_rounds: int = Field(5, ge=0, le=50, description="How often a followed pull request goes back to its writer.")
    session_usd: float | None = Field(None, gt=0, description="What a session's workers may cost in all.")


class Settings(Section):
    model_config = ConfigDict(title="neta settings")

    schema_url: str | None = Field(None, alias="$schema", description="For your editor; neta ignores it.")
    leader: LeaderSettings = LeaderSettings()
    writers: WriterSettings = WriterSettings()
    copies: CopySettings = CopySettings()
    mux: MuxSettings = MuxSettings()
    tiers: ByTier[TierSettings] = Field({}, description="What each tier runs on.")
    backends: dict[BackendName, BackendSettings] = Field({}, description="Built-in backends, and any ACP agent.")
    places: dict[BackendName, PlaceSettings] = Field({}, description="Other machines on which workers can run.")
    limits: LimitSettings = LimitSettings()
    verify: Commands = Field([], description="Shell commands that check every writer's work, unless it has its own.")
    notifications: bool = Field(True, description="Notify when a worker asks, is blocked, or is the last to end.")
    notify_urls: Words = Field([], description="Apprise URLs to tell when you are needed, or the work ends.")
