"""Opens the vault for a command that has no shell in which to do it."""

import sys

from neta.base.errors import Refused
from neta.neo.config.model import Config
from neta.neo.providers.keys import Keys, key_variable, what_is_missing


def unlock_for_key(config: Config, keys: Keys) -> None:
    """Ask for the password on the terminal, if the only key that would do lies in the vault."""
    if not what_is_missing(config, keys):
        return
    from getpass import getpass

    from neta.neo.config.vault import Vault

    vault = Vault()
    if not (vault.exists and config.provider in vault.names()):
        return
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise Refused(
            f"The {config.provider} key is in the vault, and there is no terminal on which to ask for its password. "
            f"Run this in one, or set {key_variable(config)}."
        )
    try:
        vault.unlock(getpass(f"The {config.provider} key is in the vault. Its password: ").strip())
    except EOFError as error:
        raise Refused("No password was given, so nothing was run.") from error
    keys.sources.append(vault.key_for)
