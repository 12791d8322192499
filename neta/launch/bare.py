"""`neta mcp`: a session for any MCP host, which lasts until stdin closes."""

from pathlib import Path

from neta.base.errors import Refused
from neta.base.home import current_directory
from neta.base.text import say
from neta.launch.owner import Owner
from neta.quick.relay import McpRelay


def serve_mcp(resume: tuple[str, Path] | None) -> int:
    session_id, directory = resume or (None, current_directory())
    with Owner(directory, session_id, bare=True, confines=False) as owner:
        for warning in owner.await_hub():
            say(warning)
        relay = McpRelay(owner.socket, reconnects=False)
        owner.keep = True
        relay.run()
        if owner.close() != 0:
            raise Refused(f"The hub died. Nothing is lost: reopen the session with `neta mcp --resume {owner.id}`.")
    return 0
