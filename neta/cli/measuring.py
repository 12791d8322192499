"""Commands that say which way of working does best in this repository."""

import json
import time

import click

from neta.base.home import current_directory
from neta.base.text import count, one_line, say
from neta.cli.options import json_option
from neta.cli.tables import print_table


@click.command()
@json_option
def stats(as_json: bool) -> None:
    """Show how each backend, model and tier has fared in this repository."""
    from neta.hub import render
    from neta.repo.layout import find_layout
    from neta.store.stats import repository_stats

    found = repository_stats(find_layout(current_directory()), time.time())
    if found.unreadable:
        say(f"Left out as unreadable: {count(len(found.unreadable), 'session')}. `neta sessions --all` says why.")
    if as_json:
        print(json.dumps(found.json(), indent=2))
        return
    rows = [
        [
            *(row.tier, row.backend, row.model, row.writers, f"{row.verified} of {row.checked}", row.undone),
            *(_cost(row.usd, row.estimated, row.unpriced), render.duration(row.seconds)),
        ]
        for row in found.rows
    ]
    if rows:
        print_table(("TIER", "BACKEND", "MODEL", "WRITERS", "VERIFIED", "UNDONE", "COST", "TIME"), rows, ["MODEL"])
        print(
            f"\nOver {count(found.sessions, 'session')}. Tiers get different tasks; `neta bench` gives them the same."
        )
    else:
        print("No writer has finished in this repository yet.")
    for entry in found.set_aside:
        print(f"{one_line(entry.backend)} is set aside until {render.moment(entry.until)} (session {entry.session}).")


def _cost(usd: float | None, estimated: bool, unpriced: int) -> str:
    from neta.hub import render
    from neta.team.budget import Usage

    if usd is None:
        return "unknown"
    return f"{'at least ' if unpriced else ''}{render.dollars(Usage(usd=usd, estimated=estimated))}"


COMMANDS = [stats]
