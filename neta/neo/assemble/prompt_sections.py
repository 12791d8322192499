"""What a person has asked to be in every prompt: memory notes and active skills."""

import shutil

from neta.neo.core.conversation import Conversation
from neta.neo.prompt import memory
from neta.neo.prompt.library import Skill, rendered
from neta.neo.tools.playwright import PLAYWRIGHT_CLI

PLAYWRIGHT_SKILL = Skill(
    "playwright-cli",
    "Drive a web page with Playwright",
    "With playwright_cli: `open URL`, `snapshot`, act on its refs (`click e15`, `fill e5 TEXT`), check with "
    "`snapshot` or `screenshot`, then `close`. `--help` lists the rest.",
)


def equip(conversation: Conversation) -> None:
    notes, told = memory.MemoryFiles(conversation.layout.root), set[str]()

    def remembered() -> str:
        warnings: list[str] = []
        text = memory.section(notes, warnings)
        conversation.warnings += [warning for warning in warnings if warning not in told]
        told.update(warnings)
        return text

    def active() -> str:
        skills = conversation.library.skills
        return "\n\n".join(rendered(skills[name]) for name in conversation.config.active_skills if name in skills)

    conversation.sections += [active, remembered]
    if shutil.which("npx") and not conversation.permissions.locked:  # its every call is a change
        conversation.tools.add([PLAYWRIGHT_CLI])
    if PLAYWRIGHT_CLI.name in conversation.tools:  # a profile's list may leave it out, and then its skill goes too
        conversation.built_in_skills.append(PLAYWRIGHT_SKILL)
        set_active(conversation, PLAYWRIGHT_SKILL.name, PLAYWRIGHT_SKILL.name in conversation.config.active_skills)


def set_active(conversation: Conversation, name: str, on: bool) -> None:
    config = conversation.config
    config.active_skills = [one for one in config.active_skills if one != name] + [name] * on
    if name == PLAYWRIGHT_SKILL.name and on:
        conversation.tools.add([PLAYWRIGHT_CLI])
    elif name == PLAYWRIGHT_SKILL.name:
        conversation.tools.remove(PLAYWRIGHT_CLI.name)
