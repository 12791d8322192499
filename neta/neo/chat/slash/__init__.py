"""The built-in slash commands. They load with every chat, so each imports its slow parts inside its handler."""

from neta.neo.chat.slash import (
    agents,
    basics,
    changes,
    files,
    gateway,
    programs,
    prompt_sections,
    providers,
    ralph,
    schedules,
    servers,
    sessions,
    vault,
    web,
)

# In the order of /help.
_GROUPS = (
    *(basics, changes, providers, sessions, files, programs, prompt_sections),
    *(servers, web, vault, schedules, ralph, agents, gateway),
)
BUILT_IN = {command.name: command for group in _GROUPS for command in group.COMMANDS}
