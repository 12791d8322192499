"""/vault."""

import re
from collections.abc import Callable

from anyio.to_thread import run_sync

from neta.base.errors import Refused
from neta.neo.chat.chat import Chat, SlashCommand
from neta.neo.chat.words import first, unquoted
from neta.neo.config.chat_tokens import VAULT_NAMES
from neta.neo.config.vault_holder import is_held, let_go
from neta.neo.providers.catalog import PROVIDERS

_ACTIONS = ("status", "init", "unlock", "lock", "set", "get", "list", "remove", "register", "login")
_USAGE = (
    "status | init [PASSWORD] | unlock [PASSWORD] | lock | set NAME [KEY] | get NAME | list | remove NAME | "
    "register USER [PASSWORD] | login USER [PASSWORD]"
)


async def _vault(chat: Chat, rest: str) -> None:
    vault, say = chat.vault, chat.screen.say
    action, text = first(rest)
    name, after = first(text)
    if "\n" in rest:
        raise Refused("/vault takes one line. Nothing was done.")
    match action.lower():
        case "" | "status":
            _status(chat)
        case "init":
            await run_sync(
                vault.create, await _secret(chat, text, "A password for the vault", vault.require_absent, True)
            )
            say(f"Made {vault.path}; it is unlocked. Without the password its keys cannot be recovered.")
        case "unlock":
            await run_sync(vault.unlock, await _secret(chat, text, "The vault's password", vault.require_present))
            say("The vault is unlocked until you leave, or use /vault lock.")
        case "lock":
            vault.lock()
            let_go()
            say("The vault is locked.")
        case "set":
            name = _name(name).lower()
            vault.put(name, await _secret(chat, after, f"The key for {name}", vault.require_unlocked))
            chat.typed_keys.pop(name, None)
            say(
                f"Stored the key for {name}."
                + ("" if name in (*PROVIDERS, *VAULT_NAMES) else " No provider has that name.")
            )
        case "get":
            say(vault.get(_name(name).lower()))
        case "list":
            say("\n".join(vault.names()) or "The vault holds no keys. Store one with /vault set NAME.")
        case "remove":
            vault.remove(_name(name).lower())
            say(f"Removed the key for {name}.")
        case "register":
            _name(name)
            password = await _secret(chat, after, "A password for the account", vault.require_present, True)
            await run_sync(vault.register, name, password)
            say(f"Registered {name}.")
        case "login":
            _name(name)
            password = await _secret(chat, after, "The account's password", vault.require_present)
            await run_sync(vault.log_in, name, password)
            say(f"Logged in as {name}.")
        case _:  # the word is not repeated: it may be a password
            raise Refused(f"/vault takes one of: {', '.join(_ACTIONS)}.")


def _status(chat: Chat) -> None:
    vault = chat.vault
    if not vault.exists:
        chat.screen.say(f"There is no vault in {vault.path}. Make one with /vault init.")
        return
    state = "unlocked" if vault.unlocked else "locked"
    rows = [
        ("vault", str(vault.path)),
        ("state", f"{state} here; `neo unlock` serves its keys" if is_held() else state),
    ]
    chat.screen.table([*rows, ("keys", ", ".join(vault.names()) or "none"), ("user", vault.user or "none")])


def _name(word: str) -> str:
    """Names are stored in the clear, so a key given in a name's place must not pass."""
    if not re.fullmatch(r"[\w.@-]{1,24}", word) or word.startswith("sk-"):
        raise Refused("Give a name first, of up to 24 letters, digits and . _ @ -, as in /vault set openai.")
    return word


async def _secret(chat: Chat, given: str, question: str, check: Callable[[], object], twice: bool = False) -> str:
    """On a pipe the next line is taken even if the command must fail, or it would go to the model as a prompt."""
    screen = chat.screen
    if given:
        return unquoted(given).strip()
    if screen.interactive:
        check()
    secret = await screen.ask(question, secret=True)
    if twice and secret and screen.interactive and await screen.ask("The same again", secret=True) != secret:
        raise Refused("The two differ, so nothing was done. Try again.")
    return secret.strip()


COMMANDS = (
    SlashCommand("vault", _USAGE, "Keep API keys encrypted; manage accounts", _vault, lambda _: _ACTIONS, True),
)
