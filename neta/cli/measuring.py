"""Commands that say which way of working does best in this repository."""

import json
import signal
import time
from typing import TYPE_CHECKING

import click

from neta.base.errors import Refused
from neta.base.home import current_directory
from neta.base.text import count, one_line, say
from neta.cli.options import json_option
from neta.cli.tables import print_table

if TYPE_CHECKING:
    from neta.bench.running import BenchResult

TASKS_LIMIT = 500
FEW_TASKS = 30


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
            *(render.known_cost(row.usd, row.estimated, row.unpriced), render.duration(row.seconds)),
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


@click.command()
@click.option("--verify", multiple=True, metavar="CMD", help="Runs the tests. Repeatable; by default your `verify`.")
@click.option("--tasks", type=click.IntRange(1, TASKS_LIMIT), default=10, metavar="N", help="How many; 10 by default.")
@click.option("--solo", multiple=True, metavar="TIER", help="One worker. TIER@BACKEND names its backend.")
@click.option("--escalate", multiple=True, metavar="TIER,TIER", help="Each takes over when the last fails the checks.")
@click.option("--attempts", multiple=True, metavar="TIER,TIER", help="All try, and the host chooses.")
@click.option(
    "--seconds", type=click.IntRange(1, 86400), default=1800, metavar="N", help="For a writer; 1800 by default."
)
@click.option("--usd", type=click.FloatRange(0, 1e6, min_open=True), metavar="DOLLARS", help="What a writer may cost.")
@click.option("--fresh", is_flag=True, help="Start again, rather than resume an interrupted bench.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@json_option
def bench(
    verify: tuple[str, ...],
    tasks: int,
    solo: tuple[str, ...],
    escalate: tuple[str, ...],
    attempts: tuple[str, ...],
    seconds: int,
    usd: float | None,
    fresh: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Compare tiers and teams on tasks from this repository's history.

    A commit whose tests fail before it and pass after it is a task. Each strategy gets its message and its parent's
    files, and the commit's own tests score the result. Repeat --solo, --escalate and --attempts for more strategies;
    with none, it is --solo expert.
    """
    from neta.backends.catalog import Project
    from neta.bench.running import Bench
    from neta.bench.strategies import Way, strategy
    from neta.launch.owner import refuse_workers
    from neta.settings.validation import validate
    from neta.team.budget import Budget

    refuse_workers("run a bench")
    project = Project.at(current_directory())
    if project.loaded.warning:
        say(project.loaded.warning)
    checks = list(verify or project.settings.verify)
    if not checks or not all(command.strip() for command in checks):
        raise Refused("A bench needs the command that runs the tests. Give it with --verify.")
    asked: dict[Way, tuple[str, ...]] = {"solo": solo, "escalate": escalate, "attempts": attempts}
    found = [strategy(project, way, text) for way, texts in asked.items() for text in texts]
    strategies = list(dict.fromkeys(found)) or [strategy(project, "solo", "expert")]
    planned = Bench(
        project, checks, strategies, tasks, validate(Budget, {"seconds": seconds, "usd": usd}, "bench"), fresh
    )
    for line in planned.plan():
        say(line)
    if not (yes or click.confirm("Go ahead?", default=False, err=True)):
        raise Refused("Nothing was run.")
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the copies are still deleted
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        result, file = planned.run(say)
    except KeyboardInterrupt:
        say("Interrupted. The same command resumes the bench.")
        raise
    say(f"The result is kept in {file}.")
    if as_json:
        print(json.dumps(result.json(), indent=2))
    else:
        _print_result(result)


def _print_result(result: "BenchResult") -> None:
    from neta.bench.scores import against_the_best, interval
    from neta.hub import render

    tried = len(result.tasks)
    rows = [
        [
            *(score.name, f"{score.solved} of {tried}", "{:.0%} to {:.0%}".format(*interval(score.solved, tried))),
            *(
                render.known_cost(score.usd, score.estimated, score.unpriced),
                render.duration(score.seconds),
                score.staffing,
            ),
        ]
        for score in result.scores
    ]
    headings = ("STRATEGY", "SOLVED", "95% INTERVAL", "COST", "TIME", "RAN ON")
    print_table(headings, rows, shrink=["RAN ON"], spare=["RAN ON"])
    print()
    for each in against_the_best(result.scores):
        verdict = "That is unlikely to be chance" if each.clear else "That could be chance"
        print(
            f"{each.better} solved {count(each.wins, 'task')} that {each.other} did not, and missed {each.losses} "
            f"that it solved. {verdict} (p = {each.p:.2g})."
            if each.wins
            else f"{each.better} and {each.other} solved the same tasks."
        )
    if tried < FEW_TASKS:
        print(f"With {count(tried, 'task')}, only a large difference can show. Go by the intervals, or raise --tasks.")
    if result.gap:
        print(f"The solutions were within an agent's reach, since {result.gap}.")


COMMANDS = [stats, bench]
