"""The workers' own commands. Their usual forms are served by quick/commands.py; these give the help and the errors."""

import click

from neta.cli.options import ask_and_show
from neta.quick.commands import WORDS

_ANY_WORDS = {"ignore_unknown_options": True}


def _of_words(name: str, purpose: str) -> click.Command:
    @click.command(name, help=purpose, context_settings=_ANY_WORDS)
    @click.argument("words", metavar=f"{WORDS[name].upper()}...", nargs=-1, required=True)
    def command(words: tuple[str, ...]) -> None:
        ask_and_show(None, name.replace("-", "_"), {WORDS[name]: " ".join(words)})

    return command


progress = _of_words("progress", "Record a milestone for the leader.")
blocked = _of_words("blocked", "End this turn with a question for the leader.")
room_post = _of_words("room-post", "Post to your team's room.")


@click.command()
@click.option("--impact", type=click.Choice(["local", "goal"]), required=True, help="goal stops you for the leader.")
@click.option("--finding", required=True, metavar="TEXT", help="What you found, with the evidence.")
@click.option("--suggest", metavar="TEXT", help="What you would do about it.")
def discover(impact: str, finding: str, suggest: str | None) -> None:
    """Report something unexpected."""
    ask_and_show(None, "discover", {"impact": impact, "finding": finding, "suggest": suggest})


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
