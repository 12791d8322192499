"""The launcher inside a session that neta made. Its pane goes when it ends, so what it has to say goes in a file."""

import json
import signal
import sys
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

from neta.base.errors import Refused
from neta.base.text import encodable
from neta.launch.leader import LaunchOptions, lead
from neta.launch.resuming import closed_session
from neta.launch.start_mux import Launch, Outcome
from neta.panes.choice import HOSTS


def host_leader(launch: Launch, orders: dict[str, Any]) -> None:
    mux, outcome = HOSTS[orders["mux"]](), Outcome()

    def opened(session_id: str) -> None:
        outcome.session = session_id
        launch.leave(outcome)

    try:
        resume = closed_session(orders["resume"]) if orders["resume"] else None
        directory = Path(resume.directory) if resume else Path.cwd()
        options = LaunchOptions(directory, orders["leader"], orders["arguments"], resume)
        code, farewell = lead(options, (mux.name, mux.address()), opened)
        if 0 < code < 128 or (code == 0 and options.arguments):  # it may have printed an error, or an answer
            with suppress(Refused, OSError):
                outcome.screen = mux.last_screen(launch.folder).strip("\n").rstrip()
    except KeyboardInterrupt:
        code, farewell = 128 + signal.SIGINT, ""
    except (Refused, OSError) as error:
        code, farewell = 1, str(error)
    except Exception:
        code, farewell = 1, f"This is a fault in neta.\n{traceback.format_exc()}"
    outcome.code, outcome.farewell = code, encodable(farewell)
    launch.leave(outcome)


def main() -> None:
    host_leader(Launch(Path(sys.argv[1])), json.loads(sys.argv[2]))


if __name__ == "__main__":
    main()
