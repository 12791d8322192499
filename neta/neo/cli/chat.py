"""Opens the screen that suits: the shell in a terminal, the shell on a pipe, or the full screen."""

import sys
from collections.abc import Awaitable, Callable
from functools import partial

import anyio

from neta.base.errors import Refused
from neta.neo.base.signals import ENDING, INTERRUPTED, on_signals
from neta.neo.chat.loop import open_for_chat
from neta.neo.cli.running import run_to_end
from neta.neo.config.load import own_layer
from neta.neo.core.conversation import Conversation
from neta.neo.core.setup import Setup
from neta.neo.providers.catalog import PROVIDERS
from neta.neo.providers.choose import choose_provider

Show = Callable[[Conversation], Awaitable[int]]


def run(setup: Setup, full_screen: bool = False, material: str = "") -> int:
    """`material` was piped in, and goes with the first prompt."""
    interactive = sys.stdin.isatty() and sys.stdout.isatty()
    if full_screen and not interactive:
        raise Refused("--tui needs a terminal. Leave it out to pipe lines in, or use `neo run`.")
    if interactive and not setup.load().config.provider:
        try:
            choose_provider()
        except Refused:
            if not own_layer(PROVIDERS).get(
                "provider"
            ):  # else only its key is missing, which the shell says and can take
                raise
    if full_screen:
        from neta.neo.tui.app import show
    elif interactive:
        from neta.neo.shell.terminal import show
    else:
        from neta.neo.shell import piped

        return run_to_end(_hold, setup, partial(piped.show, material=material))
    return run_to_end(_hold, setup, show)


async def _hold(setup: Setup, show: Show) -> int:
    """An interactive screen takes SIGINT over once the conversation is open."""
    with anyio.CancelScope() as whole, on_signals(whole.cancel, *ENDING):
        async with open_for_chat(setup) as conversation:
            return await show(conversation)
    return INTERRUPTED
