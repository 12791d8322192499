"""Commands about this machine and this project: backends, models and trust."""

import json
import os
from collections.abc import Mapping

import click

from neta.base.errors import Refused
from neta.base.home import current_directory
from neta.base.text import plain, say
from neta.cli.options import json_option
from neta.cli.tables import print_table


def list_backends(as_json: bool) -> None:
    from neta.backends.catalog import Project

    project = Project.at(current_directory())
    rows = [
        {
            "name": backend.name,
            "installed": not backend.missing(),
            "disabled": backend.settings.disabled,
            "unnamed": project.backends.unnamed(backend),
            "leads": backend.can_lead() and not backend.settings.disabled,
            "command": backend.settings.command or backend.profile.program,
            "problem": None if backend.settings.disabled else backend.unusable(),
        }
        for backend in project.backends.all.values()
    ]
    if project.loaded.warning:
        say(project.loaded.warning)
    if as_json:
        print(json.dumps({"backends": rows}, indent=2))
        return
    cells = [(row["name"], _state(row), "yes" if row["leads"] else "no", row["command"]) for row in rows]
    print_table(("BACKEND", "STATE", "LEADS", "COMMAND"), cells, shrink=("COMMAND",))
    for row in rows:
        if row["problem"] and (row["installed"] or not row["unnamed"]):
            print(plain(f"{row['name']}: {row['problem']}"))


def _state(row: Mapping[str, object]) -> str:
    faults = {"disabled": row["disabled"], "missing": not row["installed"], "broken": row["problem"]}
    return next((state for state, holds in faults.items() if holds), "on request" if row["unnamed"] else "ready")


@click.command()
@click.argument("backend", required=False)
@json_option
def models(backend: str | None, as_json: bool) -> int:
    """List the models that a backend offers, by asking it."""
    import anyio

    from neta.backends.catalog import Project
    from neta.backends.models import survey_models

    project = Project.at(current_directory())
    installed = [each for each in project.backends.enabled() if not each.missing()]
    if not (chosen := [project.backends.named(backend)] if backend else installed):
        raise Refused(project.backends.nothing_installed())
    offers = anyio.run(survey_models, project, chosen)
    if as_json:
        print(json.dumps({"backends": [offer.json() for offer in offers]}, indent=2))
    else:
        rows = [
            (offer.backend, m.id, ", ".join(offer.tiers_of(m)), m.description) for offer in offers for m in offer.models
        ]
        if rows:
            print_table(("BACKEND", "MODEL", "TIERS", "DESCRIPTION"), rows, shrink=("DESCRIPTION",))
        for offer in offers:
            if offer.efforts:
                print(plain(f"{offer.backend} takes MODEL[EFFORT], with: {', '.join(offer.efforts)}"))
            elif not (offer.models or offer.error):
                print(f"{offer.backend} lists no models.")
    for offer in offers:
        if offer.error:
            say(offer.error)
    return int(any(offer.error for offer in offers))


@click.command()
@click.option("--yes", is_flag=True, help="Allow it without asking.")
def trust(yes: bool) -> None:
    """Show, then allow, what this project's files would make neta and its workers run or send."""
    from neta.backends.catalog import Project
    from neta.launch.consent import Consent
    from neta.launch.owner import refuse_workers

    refuse_workers("trust a project")
    if "NETA_SESSION" in os.environ:
        raise Refused("Only the user can trust a project, from a terminal of their own.")
    consent = Consent(Project.at(current_directory()))
    if not consent.description:
        print("This project's settings run no command and widen no access, so there is nothing to trust.")
        return
    print(consent.description)
    if consent.given:
        print("You have allowed these already.")
    elif yes or click.confirm("Allow these?", default=False):
        consent.give()
        print("Allowed, from the next session on. A change to any of them asks again.")
    else:
        raise Refused("Not allowed. Those parts stay left out.")


@click.command()
def guard() -> int:
    """Judge a tool call, as Claude Code's PreToolUse hook: JSON on stdin, exit code 2 to deny."""
    from neta.quick.guard import main

    return main([])


COMMANDS = [models, trust, guard]
