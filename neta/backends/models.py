"""Asks backends which models they offer. No prompt is sent, so it costs nothing."""

import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from neta.acp.client import Choice, split_model
from neta.backends.agent import AgentLaunch, open_agent
from neta.backends.backend import Backend
from neta.backends.catalog import Project, clean_environment
from neta.backends.specs import WorkerSpec
from neta.base.errors import Refused
from neta.base.files import private_folder
from neta.base.tasks import task_group
from neta.base.tiers import TIERS
from neta.confine.ancestry import LEADER
from neta.confine.sandbox import detect
from neta.confine.trees import ProcessTrees


@dataclass
class ModelOffer:
    backend: str
    tier_models: dict[str, str] = field(default_factory=dict)
    models: list[Choice] = field(default_factory=list)
    efforts: list[str] = field(default_factory=list)
    error: str | None = None

    def tiers_of(self, model: Choice) -> list[str]:
        return [tier for tier, asked in self.tier_models.items() if model.id in (asked, split_model(asked)[0])]

    def json(self) -> dict[str, object]:
        offered = {"models": list(map(asdict, self.models)), "efforts": self.efforts}
        return {"name": self.backend, **offered, "tierModels": self.tier_models, "error": self.error}


async def survey_models(project: Project, backends: Sequence[Backend]) -> list[ModelOffer]:
    offers = [ModelOffer(backend.name) for backend in backends]
    with tempfile.TemporaryDirectory(prefix="neta-models-") as folder:
        async with task_group() as tasks:
            for backend, offer in zip(backends, offers, strict=True):
                tasks.start_soon(_ask, project, backend, private_folder(Path(folder, backend.name)), offer)
    return offers


async def _ask(project: Project, backend: Backend, folder: Path, offer: ModelOffer) -> None:
    spec = WorkerSpec(
        directory=project.directory,
        protected=project.layout.protected,
        scratch=folder,
        folder=folder,
        session_folder=folder,
        sandbox=detect(),
        env=clean_environment(),
        relay=[],
        title="neta models",
    )
    try:
        if missing := backend.missing():
            raise Refused(missing)
        async with open_agent(
            ProcessTrees(folder), AgentLaunch(backend, spec, LEADER, project.settings.limits.startup_seconds)
        ) as agent:
            offer.models = [model for model in agent.client.models() if backend.offers(model)]
            offer.efforts = agent.client.efforts()
        offer.tier_models = {tier: model for tier in TIERS if (model := project.backends.model_for(backend, tier))}
    except Refused as refusal:
        offer.error = str(refusal)
