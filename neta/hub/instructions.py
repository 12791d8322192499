"""The leader's instructions: ours, then what this session offers, then the charter."""

from collections.abc import Sequence
from pathlib import Path

from neta.backends.catalog import Project
from neta.base.files import write_private
from neta.base.text import one_line
from neta.base.tiers import TIERS
from neta.settings.model import HERE
from neta.settings.prompts import shipped
from neta.store.listing import latest_closed, unfinished_work
from neta.store.stats import repository_stats
from neta.team.budget import Usage
from neta.team.track_record import Tally, worth_telling

# The leader's tools that need no approval. A test holds this list to the hub's table.
APPROVED_TOOLS = [
    f"neta_{name}"
    for name in ("delegate", "wait", "send", "status", "inspect", "kill", "attach", "note", "goal", "diff", "change")
]

UNFINISHED_TOLD = 3
RECORDS_TOLD = 4
RECENT_WRITERS = 200
_LEADER = shipped("leader")
_WOKEN = (
    "While workers run you may end your turn, so that the user can talk: you are woken when one ends or blocks. "
    "Do that for long work; use neta_wait when the next step is minutes away."
)
_NOT_WOKEN = "Do not end your turn while workers run: call neta_wait again after a time-out."


def leader_instructions(project: Project, session_folder: Path, tiers: Sequence[str], woken: bool) -> str:
    # Copied, so that the leader can read every flavor in one folder that it has leave to read.
    flavors = project.prompts.flavors()
    for flavor in flavors:
        write_private(session_folder / "flavors" / f"{flavor.name}.md", flavor.text)
    fields = {
        "{tiers}": "\n".join(f"- {tier}: {TIERS[tier]}" for tier in tiers),
        "{roles}": ", ".join(project.prompts.roles()),
        "{waiting}": _WOKEN if woken else _NOT_WOKEN,
        "{flavor_folder}": str(session_folder / "flavors"),
        "{flavors}": "\n".join(f"- {flavor.name}.md: {flavor.description}" for flavor in flavors),
    }
    text = _LEADER
    for field, value in fields.items():
        text = text.replace(field, value, 1)
    recent = latest_closed()
    # The track record comes last, since it matters least where a host cuts the text short.
    parts = [text, _this_project(project, recent), project.prompts.charter(), _track_record(project, tiers, recent)]
    return "\n\n".join(filter(None, parts)) + "\n"


def _this_project(project: Project, recent: Sequence[str]) -> str:
    settings, writers = project.settings, project.settings.writers
    facts = {
        f"Writers are checked by `{_commands(settings.verify)}`, unless you give `verify`.": settings.verify,
        f"Every writer must also pass `{_commands(writers.required_checks)}`.": writers.required_checks,
        f"Only the user can let a worker do these: {one_line(', '.join(writers.ask), 400)}.": writers.ask,
        "Writers are isolated unless you say otherwise.": writers.isolated and writers.land != "hold",
        "Every change is held, and only the user can land one: tell them when it is ready.": writers.land == "hold",
        f"Workers can run on other machines, with `place`: {_places(project)}. Use `{HERE}` for what needs ignored "
        "files, or anything else of this machine.": settings.places,
    }
    unfinished = unfinished_work(project.layout.root, recent)
    lines = [fact for fact, holds in facts.items() if holds]
    lines += [f"{line} Tell the user." for line in list(unfinished.values())[:UNFINISHED_TOLD]]
    return "\n".join(["## In this project\n", *(f"- {line}" for line in lines)]) if lines else ""


def _places(project: Project) -> str:
    tiers, described = project.settings.tiers.items(), []
    for name, place in project.settings.places.items():
        usual = [tier for tier, entry in tiers if (entry.place or "").strip().lower() == name.lower()]
        described.append(f"{name} ({place.workers} at once{'; the default of ' if usual else ''}{', '.join(usual)})")
    return one_line(", ".join(described), 400)


def _track_record(project: Project, tiers: Sequence[str], sessions: Sequence[str]) -> str:
    rows = repository_stats(project.layout, 0, sessions, RECENT_WRITERS).rows
    backends = {backend.name for backend in project.backends.enabled()}
    told = worth_telling([row for row in rows if row.tier in tiers and row.backend in backends], RECORDS_TOLD)
    return "\n".join(["# Track record of recent writers here\n", *map(_record_line, told)]) if told else ""


def _record_line(row: Tally) -> str:
    from neta.hub import render  # slow to load, and most launches have no figures to tell

    usd = None if row.usd is None else row.usd / (row.writers - row.unpriced)
    cost = render.dollars(Usage(usd=usd, estimated=row.estimated))
    each = " and ".join(filter(None, [cost, render.duration(row.seconds / row.writers)]))
    who = one_line(f"{row.backend} {row.model or ''}", 40)
    return (
        f"- {row.tier} on {who}: {row.verified} of {row.checked} passed their checks, {row.undone} undone, {each} each"
    )


def _commands(commands: Sequence[str]) -> str:
    return one_line(" && ".join(commands), 400)
