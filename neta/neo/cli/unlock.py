"""Opens the vault where there is no shell in which to do it."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from neta.base.errors import Refused
from neta.base.files import decode
from neta.neo.config import vault_holder
from neta.neo.config.chat_tokens import VAULT_NAMES, token_variables
from neta.neo.config.load import load
from neta.neo.config.model import Config
from neta.neo.providers.catalog import PROVIDERS
from neta.neo.providers.keys import Keys, key_variable, what_is_missing

if TYPE_CHECKING:
    from neta.neo.config.vault import Vault


def unlock_for_key(config: Config, keys: Keys) -> None:
    """Ask for the password on the terminal, if the only key that would do lies in the vault."""
    if vault := _opened_for(config, keys):
        keys.sources.append(vault.key_for)


def unlock_for_chat_tokens(config: Config, keys: Keys) -> None:
    """The same for the gateway's chat services."""
    for name, variable in token_variables(config.gateway).items():
        if os.environ.get(variable) or any(source(name) for source in (*keys.sources, vault_holder.held_key)):
            continue
        from neta.neo.config.vault import Vault

        if (vault := Vault()).holds(name):
            _ask_to_open(vault, f"{name} token", variable)
            keys.sources.append(vault.key_for)


def unlock_for_team(directory: Path) -> bool:
    """The same for the Neos that another program is about to start. False if the vault is not what they lack."""
    if vault := _opened_for(load(directory, PROVIDERS).config, Keys()):
        _hold(vault)
    return vault is not None


def unlock() -> None:
    """`neo unlock`. A password manager can pipe the password in."""
    from neta.neo.config.vault import SECRET_LIMIT, Vault

    vault = Vault()
    vault.require_present()
    typed = _password("The vault's password") if sys.stdin.isatty() else decode(sys.stdin.buffer.read(SECRET_LIMIT * 4))
    vault.unlock(typed.strip().partition("\n")[0].strip())
    _hold(vault)


def _hold(vault: "Vault") -> None:
    vault_holder.hold(vault, [*PROVIDERS, *VAULT_NAMES])
    until = f"until `neo lock`, or {vault_holder.IDLE_HOURS} hours after its last use"
    print(f"The vault is open to all your Neos {until}.", file=sys.stderr)


def _opened_for(config: Config, keys: Keys) -> "Vault | None":
    if not what_is_missing(config, keys):
        return None
    from neta.neo.config.vault import Vault

    vault = Vault()
    if not (vault.exists and config.provider in vault.names()):
        return None
    _ask_to_open(vault, f"{config.provider} key", key_variable(config))
    return vault


def _ask_to_open(vault: "Vault", wanted: str, variable: str | None) -> None:
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise Refused(
            f"The {wanted} is in the vault, and there is no terminal on which to ask for its password. "
            f"Run `neo unlock` in one, or set {variable}."
        )
    vault.unlock(_password(f"The {wanted} is in the vault. Its password"))


def _password(question: str) -> str:
    from getpass import getpass

    try:
        return getpass(f"{question}: ").strip()
    except EOFError as error:
        raise Refused("No password was given, so nothing was done.") from error
