"""The host's own runs of a worker's verify and setup commands."""

from collections.abc import Sequence
from dataclasses import replace

from neta.base.errors import Refused
from neta.confine.checks import OUTPUT_SHOWN, Check
from neta.confine.denylist import denied_prefix
from neta.confine.refusals import advice
from neta.hub.session import Session
from neta.places.site import Site, Use
from neta.store.records import Kind
from neta.team.change import CheckRun


def refuse_denied(session: Session, command: str) -> None:
    """A command that an agent asks the host to run is held to the same rules as one that it runs itself."""
    if prefix := denied_prefix(command, session.settings.writers.deny):
        raise Refused(f"`{prefix}` is denied (writers.deny), in a check too. Only neta_exec can run it.")


async def first_failed_check(
    session: Session, worker_id: str, site: Site, commands: Sequence[str], use: Use, runs: list[CheckRun] | None = None
) -> Check | None:
    """Run the commands in order, until one fails. Each is added to `runs`."""
    seconds = session.settings.limits.verify_seconds
    for command in commands:
        session.journal.add(worker_id, Kind.HOST, f"the host runs: {command}")
        ran = await site.run(command, use, seconds, OUTPUT_SHOWN)
        check, refused = Check.of(command, ran.done), ran.refused
        if runs is not None:
            runs.append(CheckRun(command=command, passed=check.passed, seconds=check.seconds, output=check.output))
        if not check.passed:
            return replace(check, output=f"{check.output}\n[neta: {advice(refused)}]") if refused else check
    return None
