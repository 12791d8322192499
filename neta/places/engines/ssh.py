"""A machine, through the user's own OpenSSH set-up."""

import math
import re
import shlex

from neta.places.engines.engine import Engine

# ssh takes the first value of an option and the last of a flag, so no argument or config can undo these.
_FIRST = ("ClearAllForwardings=yes", "RemoteCommand=none")
_LAST = ("-a", "-k", "-x", "-T")  # no agent, Kerberos ticket, display or terminal


class Ssh(Engine):
    def command(self, argv: list[str]) -> list[str]:
        # The hub has no terminal to ask on. And if it dies while the link is frozen, ssh must give up by itself.
        defaults = ("BatchMode=yes", f"ServerAliveInterval={math.ceil(self.settings.lease_seconds)}")
        options = [*_options(*_FIRST), *self.settings.ssh_args, *_options(*defaults), *_LAST]
        return ["ssh", *options, "--", str(self.settings.ssh), shlex.join(argv)]

    def cure(self, said: str) -> str:
        by_hand = shlex.join(["ssh", *self.settings.ssh_args, str(self.settings.ssh)])
        if re.search(r"host key|HOST IDENTIFICATION", said, re.IGNORECASE):
            return f"Its host key is unknown, or has changed. Run `{by_hand}`, and check the key yourself."
        if "Permission denied" in said:
            return f"`{by_hand}` must log in without asking: add your key to ssh-agent, or keep a ControlMaster open."
        return f"Check that `{by_hand}` logs in."

    def by_hand(self, command: str) -> str:
        return (
            f"Log in with `{shlex.join(['ssh', *self.settings.ssh_args, str(self.settings.ssh)])}`, and run: {command}"
        )


def _options(*options: str) -> list[str]:
    return [word for option in options for word in ("-o", option)]
