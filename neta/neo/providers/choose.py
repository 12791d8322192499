"""Whether a provider is set up, and the walk-through that sets one up. Importing this loads no HTTP client."""

import os
import sys
from pathlib import Path

from neta.base.errors import Refused
from neta.base.text import one_line
from neta.neo.config.load import PROVIDER_BOUND, load, save_user_config
from neta.neo.config.model import Config
from neta.neo.providers.catalog import PROVIDERS, Provider
from neta.neo.providers.keys import Keys, codex_login_file, what_is_missing


def provider_problem(directory: Path) -> str | None:
    """None when Neo could make a request from `directory`; else what is missing, and the cure."""
    try:
        return what_is_missing(load(directory, PROVIDERS).config, Keys())
    except Refused as error:
        return str(error)


def choose_provider() -> bool:
    """Ask on the terminal and save ~/.neo/config.json. False if the person backs out. Call it outside an event loop."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise Refused(
            "Neo has no provider, and there is no terminal to ask on. Run `neo setup` in one, or write "
            '{"provider": "NAME", "model": "ID"} to ~/.neo/config.json. Providers: ' + ", ".join(PROVIDERS) + "."
        )
    import questionary

    local = Config(provider="ollama")
    found = {name: _evidence(provider, local) for name, provider in PROVIDERS.items()}
    choices = [
        questionary.Choice(PROVIDERS[name].label + (f"  ({found[name]})" if found[name] else ""), name)
        for name in sorted(found, key=lambda name: not found[name])
    ]
    name = questionary.select("Where should Neo's model run?", choices).ask()
    if name is None:
        return False
    config = local if name == "ollama" else Config(provider=name)
    if PROVIDERS[name].base_url is None:
        config.base_url = questionary.text(
            "Its address, such as http://localhost:8080/v1:",
            validate=lambda url: url.startswith(("http://", "https://")) or "Start with http:// or https://",
        ).ask()
        if config.base_url is None:
            return False
    missing = what_is_missing(config, Keys())
    if not missing:
        config.model = _choose_model(config)
        if not config.model:
            return False
    file = save_user_config({"provider": name, **{key: getattr(config, key) for key in PROVIDER_BOUND}}, PROVIDERS)
    print(f"Saved in {file}.")
    if missing:
        raise Refused(f"{missing} Then start again.")
    return True


def _evidence(provider: Provider, local: Config) -> str:
    """Why this one is likely to work. Only the user's own Ollama is contacted to find out."""
    if provider.name == local.provider:
        try:
            return f"running, with {len(_models(local, 1.5))} installed"
        except Refused:
            return ""
    if provider.codex_login:
        return "logged in" if codex_login_file().is_file() else ""
    variable = provider.key_variable
    return f"{variable} is set" if variable and provider.base_url and os.environ.get(variable) else ""


def _models(config: Config, seconds: float) -> list[str]:
    import anyio

    from neta.neo.providers.client import Client

    async def listed() -> list[str]:
        client = Client(config, Keys())
        try:
            return [one_line(name) for name in await client.models(seconds)]
        finally:
            await client.aclose()

    return anyio.run(listed)


def _choose_model(config: Config) -> str | None:
    import questionary

    try:
        models = _models(config, 15)
    except Refused as error:
        print(f"The models could not be listed. {error}")
        models = []
    usual = PROVIDERS[config.provider or ""].default_model
    if models:
        default = usual if usual in models else None
        question = questionary.select("Which model?", models, default, use_search_filter=True, use_jk_keys=False)
    else:
        question = questionary.text("The model's id:", usual or "")
    return (question.ask() or "").strip() or None
