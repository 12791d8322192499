"""Where API keys come from."""

import os
from collections.abc import Callable
from pathlib import Path

from neta.neo.config.chat_tokens import token_variables
from neta.neo.config.model import Config
from neta.neo.config.vault_holder import held_key
from neta.neo.providers.catalog import KEY_VARIABLES, PROVIDERS

GATEWAY_TOKEN = "NEO_GATEWAY_TOKEN"
KeySource = Callable[[str], str | None]  # from a provider's name


class Keys:
    """Asked before every request, so a source added later, or unlocked later, counts at once."""

    def __init__(self) -> None:
        self.sources: list[KeySource] = []  # tried in order, before `neo unlock`'s and the environment

    def find(self, config: Config) -> str | None:
        given = os.environ.get(key_variable(config) or "", "").strip()
        # A script that names its own variable, perhaps for another address, must not get the vault's key instead.
        for source in self.sources if given and config.api_key_env else (*self.sources, held_key):
            if key := source(config.provider or ""):
                return key.strip()
        return given or None


def key_variable(config: Config) -> str | None:
    provider = PROVIDERS.get(config.provider or "")
    return config.api_key_env or (provider.key_variable if provider else None)


def environment_without_keys(config: Config) -> dict[str, str]:
    """For the programs that a model runs: what they print goes into the transcript."""
    hidden = () if config.share_keys else {*KEY_VARIABLES, config.api_key_env}
    tokens = {GATEWAY_TOKEN, *token_variables(config.gateway).values()}
    return {name: value for name, value in os.environ.items() if name not in hidden and name not in tokens}


def codex_login_file() -> Path:
    return Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex") / "auth.json"


def what_is_missing(config: Config, keys: Keys) -> str | None:
    """Why no request can be made yet, and the cure."""
    provider = PROVIDERS.get(config.provider or "")
    if provider is None:
        return "No provider is chosen. Run `neo setup`, or pass --provider and --model."
    if not (config.base_url or provider.base_url):
        return f"{provider.name} needs an address. Set base_url in ~/.neo/config.json, or pass --base-url."
    if provider.codex_login and not codex_login_file().is_file():
        return f"There is no Codex login in {codex_login_file()}. Run `codex login`, with its credentials in a file."
    variable = key_variable(config)
    if variable and (config.api_key_env or not provider.key_optional) and not keys.find(config):
        from neta.neo.config.vault import Vault

        if Vault().holds(provider.name):
            return f"The {provider.name} key is in the locked vault. Run `neo unlock` in a terminal, or set {variable}."
        return f"{provider.name} needs an API key. Set {variable}, or store one with /vault."
    return None
