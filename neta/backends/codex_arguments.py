"""Which of a person's own arguments a Codex leader can take."""

from collections.abc import Iterator, Sequence

from neta.backends.programs import ELSEWHERE, ONE_CONVERSATION
from neta.base.errors import Refused

_RESTRICTIONS = "it would replace the leader's restrictions. Leave it out."
_NO_LEADER = "that opens no conversation to lead. Without a terminal, use `neta run`."
_REFUSED = {
    **dict.fromkeys(("-s", "--sandbox", "-a", "--ask-for-approval", "--add-dir", "--full-auto"), _RESTRICTIONS),
    **dict.fromkeys(("--approve-for-me", "--yolo", "--dangerously-bypass-approvals-and-sandbox"), _RESTRICTIONS),
    **dict.fromkeys(("-C", "--cd", "--worktree", "--remote", "--cloud", "--env"), ELSEWHERE),
    **dict.fromkeys(("resume", "fork", "agents", "--last"), ONE_CONVERSATION),
    **dict.fromkeys(("exec", "e", "review", "queue", "sandbox", "app-server", "exec-server", "mcp"), _NO_LEADER),
}
_CONFIG, _PROFILE = ("-c", "--config"), ("-p", "--profile")
_SWITCHES = ("--enable", "--disable")
_WITH_VALUE = (*_CONFIG, *_PROFILE, *_SWITCHES, "-m", "--model", "-i", "--image", "--local-provider")
_OUR_SETTINGS = [
    *("sandbox_mode", "default_permissions", "permissions", "approval_policy", "approvals_reviewer", "agents"),
    *("hooks", "mcp_servers.neta", "features.hooks", "features.codex_hooks", "features.multi_agent_v2"),
]


def check(arguments: Sequence[str]) -> None:
    for flag, value in _options(arguments):
        if reason := _REFUSED.get(flag):
            raise Refused(f"Codex cannot lead with {flag}: {reason}")
        if flag in (*_CONFIG, *_SWITCHES):
            key = f"features.{value}" if flag in _SWITCHES else value.partition("=")[0].strip()
            if any(f"{key}.".startswith(f"{ours}.") or ours.startswith(f"{key}.") for ours in _OUR_SETTINGS):
                raise Refused(f"Codex cannot lead with {flag} {value.partition('=')[0]}: {_RESTRICTIONS}")


def configuring(arguments: Sequence[str]) -> list[str]:
    """Those that choose settings, which Codex's other commands take too."""
    return [word for flag, value in _options(arguments) if flag in (*_CONFIG, *_PROFILE) for word in (flag, value)]


def _options(arguments: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each flag with its value, however the two are joined. A word that is no flag comes as itself."""
    words = iter(arguments)
    for word in words:
        if word == "--":
            return
        if word.startswith("--"):
            flag, _, value = word.partition("=")
        else:
            flag, value = (word[:2], word[2:].removeprefix("=")) if word.startswith("-") else (word, "")
        yield flag, value or (next(words, "") if flag in _WITH_VALUE else "")
