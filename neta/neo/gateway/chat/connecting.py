"""Finds the tokens, makes the services that the config names, and keeps them connected."""

import os
import re
import traceback
from collections.abc import Callable

import anyio
from anyio.abc import TaskGroup
from msgspec import Struct

from neta.base.errors import Refused
from neta.neo.config.chat_tokens import token_variables
from neta.neo.config.model import Gateway
from neta.neo.config.routing import chat_settings
from neta.neo.config.vault_holder import held_key
from neta.neo.gateway.chat.service import ChatListener, ChatService, ServiceFault, backoff
from neta.neo.providers.keys import Keys

STEADY_SECONDS = 10  # a connection that lasted so long was no failure
NO_EXTRA = (
    "gateway.{name} needs the optional extra `chat` ({module} is missing). In neta's clone, run "
    "`pip install '.[chat]'`, `pipx install --force '.[chat]'` or `uv tool install --force '.[chat]'`, as you "
    "installed it."
)


def take_tokens(gateway: Gateway, keys: Keys) -> dict[str, str]:
    """By their names in the vault. They leave the environment, so that no command and no team inherits one."""
    tokens, variables = {}, token_variables(gateway)
    for name, variable in variables.items():
        if not re.fullmatch(r"[A-Za-z_]\w*", variable, re.ASCII):  # not repeated: it may be the token itself
            raise Refused(f"The config must name the variable that holds the {name} token, and not hold the token.")
        found = (source(name) for source in (*keys.sources, held_key))
        token = tokens[name] = (next(filter(None, found), None) or os.environ.get(variable, "")).strip()
        if not token:
            raise Refused(f"There is no {name} token. Set {variable}, or store one with `/vault set {name}`.")
        if not re.fullmatch(r"[\w:.-]+", token, re.ASCII):
            raise Refused(
                f"The {name} token has a character that no token has, such as a space or a quote. Copy it again."
            )
    for variable in variables.values():
        os.environ.pop(variable, None)
    return tokens


def open_services(gateway: Gateway, tokens: dict[str, str], log: Callable[[str], None]) -> dict[str, ChatService]:
    services: dict[str, ChatService] = {}
    try:
        if gateway.telegram:
            from neta.neo.gateway.chat.telegram import TelegramBot

            services["telegram"] = TelegramBot(gateway.telegram, tokens["telegram"], log)
        if gateway.slack:
            from neta.neo.gateway.chat.slack import SlackApp

            services["slack"] = SlackApp(gateway.slack, tokens["slack"], tokens["slack-app"], log)
    except ModuleNotFoundError as error:
        name = next(name for name in chat_settings(gateway) if name not in services)
        raise Refused(NO_EXTRA.format(name=name, module=error.name)) from error
    except (ValueError, ImportError) as error:
        raise Refused(f"Cannot reach a chat service ({type(error).__name__}). Check the proxy variables.") from error
    return services


class ServiceLink(Struct):
    name: str
    service: ChatService
    log: Callable[[str], None]
    problem: str | None = "It is still connecting."

    async def keep(self, listener: ChatListener, tasks: TaskGroup) -> None:
        """No fault of a service ends the daemon, which has other rooms to serve."""
        failures = 0
        try:
            while True:
                began, wait = anyio.current_time(), 0.0
                try:
                    await self.service.listen(listener, tasks, self._connected)
                except (ServiceFault, Refused, OSError) as fault:
                    wait = fault.wait if isinstance(fault, ServiceFault) else 0
                    self._failed(str(fault))
                except Exception as fault:
                    self._failed(f"It failed with {type(fault).__name__}.", traceback.format_exc())
                failures = 1 if anyio.current_time() > began + STEADY_SECONDS else failures + 1
                await anyio.sleep(max(wait, backoff(failures)))
        finally:
            with anyio.move_on_after(2, shield=True):
                await self.service.close()

    def _connected(self) -> None:
        if self.problem:
            self.problem = None
            self.log(f"{self.name}: connected.")

    def _failed(self, problem: str, details: str = "") -> None:
        if problem != self.problem:
            self.problem = problem
            self.log(f"{self.name}: not connected, and tried again. {problem}\n{details}".rstrip())
