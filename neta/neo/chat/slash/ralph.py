"""/ralph, and a chat's prompts while `ralph` is on."""

from collections.abc import Callable

from msgspec.structs import replace

from neta.base.errors import Refused
from neta.base.text import unknown
from neta.neo.base.events import Unattended
from neta.neo.chat.chat import Chat, SlashCommand

_VERBS = ("status", "run", "stop", "on", "off")


async def _ralph(chat: Chat, rest: str) -> None:
    from neta.neo.ralph import status

    conversation = chat.conversation
    verb, *words = rest.split(None, 1) or ["status"]
    match verb.lower():
        case "run":
            await _run_beside(chat, "".join(words))
        case "status":
            chat.screen.say(status.described(conversation.workspace.root, conversation.config))
        case "stop":
            chat.screen.say(await status.stop(conversation.workspace.root))
        case "on":
            conversation.require_writing("The Ralph loop")
            conversation.config.ralph = True
            chat.screen.say("Each prompt now runs in the Ralph loop, until /ralph off.")
        case "off":
            conversation.config.ralph = False
            chat.screen.say("Each prompt is now a single turn.")
        case _:
            raise Refused(f"{unknown('/ralph command', verb, _VERBS)} To start a loop: /ralph run GOAL.")


async def _run_beside(chat: Chat, words: str) -> None:
    """In sessions of its own, so that the person can go on typing."""
    from neta.neo.assemble.conversation import open_conversation
    from neta.neo.ralph.loop import Loop
    from neta.neo.ralph.plan import read_plan

    parent = chat.conversation
    parent.require_writing("The Ralph loop")
    plan = read_plan(words, parent.workspace.root)
    setup = replace(parent.setup, surface="run", overrides=parent.unattended_config(), resume=None, session_id=None)
    setup.latest = setup.personal = False

    async def job(under_way: Callable[[], None]) -> None:
        def begun() -> None:
            chat.screen.say("Ralph: started, acting without asking. /ralph status follows it; /ralph stop ends it.")
            under_way()

        async with open_conversation(setup) as conversation:
            report = await Loop(conversation, plan, Unattended(), chat.screen.say).run(begun)
        chat.screen.say(str(report))
        parent.steer(f"[The user ran a loop beside this conversation, on: {plan.prd or plan.tasks[0].title}\n{report}]")

    await parent.require_background().start("the Ralph loop", job)


COMMANDS = (
    SlashCommand(
        "ralph", "[status|run GOAL|stop|on|off]", "Work in a loop until the checks pass", _ralph, lambda _: _VERBS
    ),
)
