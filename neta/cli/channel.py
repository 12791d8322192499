"""The workers' own commands. Their usual forms are served by quick/commands.py; these give the help and the errors."""

import click

from neta.cli.options import ask_and_show

_ANY_WORDS = {"ignore_unknown_options": True}


@click.command(context_settings=_ANY_WORDS)
@click.argument("message", nargs=-1, required=True)
def progress(message: tuple[str, ...]) -> None:
    """Record a milestone for the leader."""
    ask_and_show(None, "progress", {"message": " ".join(message)})


@click.command(context_settings=_ANY_WORDS)
@click.argument("question", nargs=-1, required=True)
def blocked(question: tuple[str, ...]) -> None:
    """End this turn with a question for the leader."""
    ask_and_show(None, "blocked", {"question": " ".join(question)})


@click.command()
@click.option("--impact", type=click.Choice(["local", "goal"]), required=True, help="goal stops you for the leader.")
@click.option("--finding", required=True, metavar="TEXT", help="What you found, with the evidence.")
@click.option("--suggest", metavar="TEXT", help="What you would do about it.")
def discover(impact: str, finding: str, suggest: str | None) -> None:
    """Report something unexpected."""
    ask_and_show(None, "discover", {"impact": impact, "finding": finding, "suggest": suggest})


@click.command("room-post", context_settings=_ANY_WORDS)
@click.argument("message", nargs=-1, required=True)
def room_post(message: tuple[str, ...]) -> None:
    """Post to your team's room."""
    ask_and_show(None, "room_post", {"message": " ".join(message)})


@click.command()
@click.option("--tail", type=int, metavar="N", help="Only the latest N posts.")
def room(tail: int | None) -> None:
    """Read your team's room."""
    ask_and_show(None, "room", {"tail": tail})


@click.command(context_settings=_ANY_WORDS)
@click.argument("answer", type=click.Choice(["approve", "reject"]))
@click.argument("comments", nargs=-1)
def verdict(answer: str, comments: tuple[str, ...]) -> None:
    """Judge the change that you were asked to review."""
    ask_and_show(None, "verdict", {"approve": answer == "approve", "comments": " ".join(comments)})


COMMANDS = [progress, blocked, discover, room_post, room, verdict]
