"""What `neta places` finds: whether a worker could run on a place, and the cure if it could not."""

import os
import time
from collections.abc import Iterator

import anyio

from neta.backends.backend import Backend
from neta.backends.catalog import Project
from neta.backends.findings import Finding
from neta.base.errors import Refused
from neta.base.text import count, one_line
from neta.base.tiers import TIERS
from neta.places.connection import connect, owner, sweep
from neta.places.engines.catalog import engine_of
from neta.places.engines.engine import Engine, Label
from neta.places.far.checkup import CHECKUP, AgentState, Wanted

START_SECONDS = 900  # unless the settings say: a person does not wait as long as a worker would
CHECKUP_SECONDS = 300


async def examine(project: Project, name: str) -> list[Finding]:
    engine = engine_of(project.settings, name)
    engine.start_seconds = min(engine.start_seconds, START_SECONDS)
    swept = await _sweep(engine)  # first, since a leftover may hold the room that this link needs
    try:
        findings = await _visit(project, engine)
    except Refused as refusal:
        findings = [Finding("link", "fault", str(refusal))]
        swept = [finding for finding in swept if finding.verdict != "fault"]  # that has the same cause
    if unset := [variable for variable in engine.settings.env if variable not in os.environ]:
        fault = f"places.{name}.env names {', '.join(unset)}, which is not set here."
        findings.append(Finding("env", "warning", f"{fault} Export it before you start neta."))
    return [*findings, *swept]


async def _sweep(engine: Engine) -> list[Finding]:
    try:
        swept = await sweep(engine)
    except Refused as refusal:
        return [Finding("leftovers", "fault", f"They could not be removed. {refusal}")]
    what = f"Removed {count(len(swept), 'leftover')}: {', '.join(map(str, swept))}"
    return [Finding("leftovers", "note", what)] if swept else []


async def _visit(project: Project, engine: Engine) -> list[Finding]:
    pinned = [tier.backend for tier in project.settings.tiers.values() if tier.place == engine.name]
    names = [*project.backends.pool(engine.name).backends, *pinned]
    backends = [backend for name, backend in project.backends.all.items() if name in names]
    wanted = Wanted(
        {backend.name: backend.settings.model_dump(by_alias=True, exclude_unset=True) for backend in backends},
        {variable: os.environ[variable] for variable in engine.settings.env if variable in os.environ},
    )
    began, found = time.monotonic(), None
    async with connect(engine, Label(owner(), "places", "check")) as link:
        seconds = time.monotonic() - began
        with anyio.move_on_after(CHECKUP_SECONDS):
            found = await link.call(CHECKUP, wanted)
    if found is None:
        raise Refused(f"It answered, but its checks took over {CHECKUP_SECONDS} s. Run `neta doctor` there.")
    findings = [Finding("link", "ok", f"answered in {seconds:.1f} s")]
    findings += [finding._replace(subject=one_line(finding.subject, 40)) for finding in found.findings]
    agents = [(backend, found.agents[backend.name]) for backend in backends if backend.name in found.agents]
    findings += [_agent(project, engine, backend, state) for backend, state in agents]
    findings += _no_agent(engine, [state for _, state in agents])
    for tree in found.stranded:
        cure = "`neta resume` its session, then land or discard its writer; or save it with git there, and delete it."
        findings.append(Finding("work", "warning", f"{tree} holds work that has not come home. {cure}"))
    return findings


def _agent(project: Project, engine: Engine, backend: Backend, found: AgentState) -> Finding:
    name = backend.name
    if found.state == "ready":
        return Finding(name, "ok", found.detail)
    cure = ""
    if found.state == "logged out":
        cure = engine.by_hand(backend.profile.login)
    elif engine.has_image:
        cure = "(Do that in its image; see the Containerfile's AGENTS.)"
    if found.state == "absent" and name not in engine.settings.backends:
        cure += f" Or list the agents that it has in places.{engine.name}.backends."
    pool = project.backends.pool(engine.name)
    needed = name in engine.settings.backends or any(name in pool.allowed(tier) for tier in TIERS)
    return Finding(name, "fault" if needed else "note", " ".join(f"{found.detail} {cure}".split()))


def _no_agent(engine: Engine, states: list[AgentState]) -> Iterator[Finding]:
    if not any(each.state == "ready" for each in states):
        cure = f"Mend one, or name those that it has in places.{engine.name}.backends."
        yield Finding("agents", "fault", f"No agent is ready there. {cure}")
