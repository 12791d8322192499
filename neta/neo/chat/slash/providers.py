"""/provider, /model, /models, /setup and /login."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from neta.base.errors import Refused
from neta.base.text import one_line, unknown
from neta.neo.chat import status
from neta.neo.chat.chat import Chat, SlashCommand
from neta.neo.chat.screen import Menu, Option
from neta.neo.chat.slash.programs import in_terminal
from neta.neo.chat.words import words
from neta.neo.config.load import PROVIDER_BOUND, save_user_config
from neta.neo.config.model import Config
from neta.neo.config.vault_holder import is_held
from neta.neo.providers.catalog import PROVIDERS, address_of
from neta.neo.providers.keys import Keys, codex_login_file, key_variable, what_is_missing

_ALIASES = {"codex": "openai-codex", "provider-gateway": "custom-openai"}
_KEYS = ("provider", *PROVIDER_BOUND)


def _named(word: str) -> str:
    name = _ALIASES.get(word.lower(), word.lower())
    if name not in PROVIDERS:
        raise Refused(unknown("provider", word, PROVIDERS))
    return name


def _settings_for(chat: Chat, name: str) -> Config:
    """The live ones, else what the files say of this provider. Another's address would be sent this one's key."""
    conversation = chat.conversation
    if conversation.config.provider == name:
        return conversation.config
    setup = conversation.setup
    started = setup.load().config
    if started.provider == name:
        return started
    return Config(provider=name)


@contextmanager
def _switching(chat: Chat, name: str) -> Iterator[Config]:
    """If the block fails, the provider that was in use stays."""
    config, wanted = chat.conversation.config, _settings_for(chat, name)
    before, keys = {key: getattr(config, key) for key in _KEYS}, dict(chat.typed_keys)
    for key in _KEYS:
        setattr(config, key, getattr(wanted, key))
    chat.models = []
    try:
        yield config
    except BaseException:
        for key, value in before.items():
            setattr(config, key, value)
        chat.typed_keys.clear()
        chat.typed_keys.update(keys)
        raise
    chat.conversation.keep_model()


def _credentials(chat: Chat, config: Config) -> str:
    provider, variable = PROVIDERS[config.provider or ""], key_variable(config)
    if provider.codex_login:
        return "logged in through Codex" if codex_login_file().is_file() else "not logged in"
    if provider.name in chat.typed_keys:
        return "key given in this shell"
    stored = chat.vault.exists and provider.name in chat.vault.names()
    if stored and (chat.vault.unlocked or is_held()):
        return "key in the vault"
    if Keys().find(config):
        return f"key in {variable}"
    if stored:
        return "key in the vault, which is locked"
    if not variable:
        return "needs no key"
    return f"no key ({variable}{', optional' * provider.key_optional})"


def _describe(chat: Chat) -> None:
    config = chat.conversation.config
    if config.provider is None:
        raise Refused("No provider is chosen. Choose one with /setup.")
    address = status.without_login(address_of(config) or "no address yet")
    chat.screen.say(f"{config.provider} · {status.model(chat.conversation)} · {address} · {_credentials(chat, config)}")


def _providers(chat: Chat) -> list[Option]:
    active = chat.conversation.config.provider
    return [
        Option(name, f"{'★' if name == active else ' '} {name}", _credentials(chat, _settings_for(chat, name)))
        for name in PROVIDERS
    ]


async def _provider(chat: Chat, rest: str) -> None:
    if given := words(rest):
        with _switching(chat, _named(given[0])) as config:
            config.model = given[1] if len(given) > 1 else config.model
            await chat.unlock_for_key()
            if missing := what_is_missing(config, chat.conversation.client.keys):
                raise Refused(f"{missing} /setup {config.provider} walks you through it.")
    _describe(chat)


async def _listed(chat: Chat) -> list[str]:
    await chat.unlock_for_key()
    chat.models = [one_line(name) for name in await chat.conversation.client.models()]
    return chat.models


async def _pick_model(chat: Chat, hint: str, numbered: bool = False) -> str | None:
    active, names = status.model(chat.conversation), chat.models
    if not names:
        raise Refused("The provider lists no models. Name one: /models ID")
    options = [Option(name, f"{'★' if name == active else ' '} {name}") for name in names]
    title = f"Models of {chat.conversation.config.provider}"
    return await chat.screen.pick(Menu(title, options, hint, active, numbered=numbered))


async def _model(chat: Chat, rest: str) -> None:
    if not rest:
        _describe(chat)
    await _models(chat, rest, numbered=True)


async def _models(chat: Chat, rest: str, numbered: bool = False) -> None:
    if len(words(rest)) > 1:
        raise Refused("A model's id is one word. /models lists them.")
    if not rest:
        await _listed(chat)
    if name := rest or await _pick_model(chat, "Switch with /models ID.", numbered):
        chat.conversation.config.model = name
        chat.conversation.keep_model()
        unlisted = " The provider did not list it." if chat.models and name not in chat.models else ""
        chat.screen.say(f"The model is now {name}.{unlisted} /config save keeps it.")


async def _take_key(chat: Chat, name: str, optional: bool = False) -> None:
    key = (await chat.screen.ask(f"API key for {name}{' (Enter skips it)' * optional}", secret=True)).strip()
    if not (key or optional):
        raise Refused("No key was given, so nothing changed.")
    if key and chat.vault.unlocked:
        chat.vault.put(name, key)
        chat.typed_keys.pop(name, None)
        chat.screen.say("The key is stored in the vault.")
    elif key:
        chat.typed_keys[name] = key
        chat.screen.say(f"The key lasts until you leave. To keep it, open the vault and use /vault set {name}.")


async def _setup(chat: Chat, rest: str) -> None:
    menu = Menu("Providers", _providers(chat), "Set one up with /setup NAME; provider-gateway means custom-openai.")
    word, *given = words(rest) or [await chat.screen.pick(menu) or ""]
    if not word:
        return
    provider, screen = PROVIDERS[_named(word)], chat.screen
    if len(given) > 2:
        raise Refused("Give /setup NAME [ADDRESS] [MODEL]. A key is asked for, so that it reaches no history.")
    with _switching(chat, provider.name) as config:
        if given and "://" in given[0]:
            config.base_url = given.pop(0)
        elif provider.base_url is None:
            config.base_url = (await screen.ask("Its address, such as http://localhost:8080/v1")).strip()
        if not (config.base_url or provider.base_url or "").startswith(("http://", "https://")):
            raise Refused("The address must start with http:// or https://. Nothing was changed.")
        await chat.unlock_for_key()
        keys = chat.conversation.client.keys
        # A gateway is always asked about: a key that is lying in the environment was not made for it.
        if screen.interactive and key_variable(config) and not (provider.base_url and keys.find(config)):
            await _take_key(chat, provider.name, provider.key_optional)
        if missing := what_is_missing(config, keys):
            raise Refused(missing)
        config.model = given[0] if given else await _choose_model(chat)
        file = save_user_config({key: getattr(config, key) for key in _KEYS}, PROVIDERS)
    screen.say(f"Saved in {file}.")
    _describe(chat)


async def _choose_model(chat: Chat) -> str:
    screen, config = chat.screen, chat.conversation.config
    try:
        names = await _listed(chat)
    except Refused as error:
        if not screen.interactive:
            raise
        screen.complain(f"The models could not be listed. {error}")
        names = []
    usual = config.model or PROVIDERS[config.provider or ""].default_model
    usual = usual if usual in names or not names else names[0]
    chosen = None
    if screen.interactive and len(names) != 1:
        chosen = await _pick_model(chat, "") if names else None
        chosen = chosen or (await screen.ask("The model's id" + (f" (Enter for {usual})" if usual else ""))).strip()
    if not (chosen := chosen or usual):
        raise Refused("No model was chosen, so nothing changed.")
    return chosen


async def _login(chat: Chat, rest: str) -> None:
    word, *given = words(rest) or ["status"]
    if word == "status":
        chat.screen.table([(option.label, option.detail) for option in _providers(chat)])
        return
    provider = PROVIDERS[_named(word)]
    if given and (provider.key_variable or not given[0].startswith(("http://", "https://"))):
        raise Refused(f"Give only /login {word}. A key is then asked for, unseen.")
    with _switching(chat, provider.name) as config:
        if provider.codex_login and not codex_login_file().is_file():
            if not shutil.which("codex"):
                raise Refused("Neo borrows the login of Codex, which is not installed. Install it, then try again.")
            await in_terminal(chat, ["codex", "login"])
        elif provider.key_variable:
            await _take_key(chat, provider.name)
        elif not provider.codex_login:  # a server of the user's own: all that can be checked is that it answers
            config.base_url = given[0] if given else config.base_url
            names = await _listed(chat)
            config.model = config.model if config.model in names else next(iter(names), None)
        if missing := what_is_missing(config, chat.conversation.client.keys):
            raise Refused(missing)
    _describe(chat)


COMMANDS = (
    SlashCommand("provider", "[NAME [MODEL]]", "Show or switch the provider", _provider, lambda _: PROVIDERS),
    SlashCommand("model", "[ID]", "Show the model, and choose another", _model, lambda chat: chat.models),
    SlashCommand("models", "[ID]", "List the models, or switch to one", _models, lambda chat: chat.models),
    SlashCommand(
        "setup",
        "[NAME|provider-gateway [ADDRESS] [MODEL]]",
        "Set a provider up, and save it",
        _setup,
        lambda _: ["provider-gateway", *PROVIDERS],
    ),
    SlashCommand(
        "login",
        "[status | codex | ollama [ADDRESS] | PROVIDER]",
        "Show where keys come from, or sign in",
        _login,
        lambda _: ["status", "codex", *PROVIDERS],
        secret=True,
    ),
)
