"""`neta places`."""

import json
from typing import TYPE_CHECKING

import click

from neta.base.errors import Refused
from neta.base.home import current_directory
from neta.base.text import count, say, unknown
from neta.cli.doctor import print_findings
from neta.cli.options import json_option

if TYPE_CHECKING:
    from neta.backends.catalog import Project
    from neta.backends.findings import Finding

SLOW_SECONDS = 15


@click.command()
@click.argument("name", required=False)
@click.option("--install", is_flag=True, help="First install this neta there, in a virtual environment.")
@json_option
def places(name: str | None, install: bool, as_json: bool) -> int:
    """Check the other machines on which workers can run.

    It checks the link, neta, git, the sandbox and the agents of each place, or of NAME, and removes what ended
    sessions have left. Each fault comes with its cure, and makes the exit code 1.
    """
    import anyio

    from neta.backends.catalog import Project

    project = Project.at(current_directory())
    known = project.settings.places
    if project.loaded.warning:
        say(project.loaded.warning)
    if name is not None and name not in known:
        raise Refused(f"{unknown('place', name, known)} `places` in the settings names them.")
    if install:
        _install(project, name)
    found = anyio.run(_examine_all, project, [name] if name else list(known), as_json)
    faults = {each: sum(finding.verdict == "fault" for finding in findings) for each, findings in found.items()}
    total = sum(faults.values())
    if as_json:
        rows = [
            {"name": each, "kind": known[each].kind, "ok": not faults[each], "checks": [f._asdict() for f in findings]}
            for each, findings in found.items()
        ]
        print(json.dumps({"ok": not total, "places": rows}, indent=2))
    elif not found:
        print('There are no places. Add one to the settings: "places": {"big": {"ssh": "HOST"}}')
    else:
        print(f"{count(total, 'fault')} to mend." if total else "Ready.")
    return int(bool(total))


def _install(project: "Project", name: str | None) -> None:
    import anyio

    from neta.places.engines.catalog import engine_of
    from neta.places.install import check_installable, install

    if not name:
        raise Refused("Name the place: neta places NAME --install")
    check_installable(engine := engine_of(project.settings, name))
    say(f"Installing on {name}; this takes a few minutes.")
    anyio.run(install, engine)


async def _examine_all(project: "Project", names: list[str], quietly: bool) -> dict[str, list["Finding"]]:
    """Each is printed as soon as it is known, since another may wait in a queue."""
    import anyio

    from neta.base.tasks import alongside, task_group
    from neta.places.checkup import examine

    found: dict[str, list[Finding]] = {}

    async def check(name: str) -> None:
        found[name] = await examine(project, name)
        if not quietly:
            print(f"{name} ({project.settings.places[name].kind})")
            print_findings(found[name])
            print(flush=True)

    async def name_the_slow() -> None:
        await anyio.sleep(SLOW_SECONDS)
        say(f"Still waiting for {', '.join(name for name in names if name not in found)}.")

    async with alongside(name_the_slow), task_group() as tasks:
        for name in names:
            tasks.start_soon(check, name)
    return {name: found[name] for name in names}


COMMANDS = [places]
