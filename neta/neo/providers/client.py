"""Asks the configured model, whichever wire it is on, with bounded retries."""

import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from urllib.parse import quote

import anyio
from anyio.to_thread import run_sync
from msgspec import Struct
from msgspec.structs import replace

from neta.base.text import encodable, one_line
from neta.neo.base.events import Event, Notice, Retrying
from neta.neo.base.messages import Assistant, Spend, ToolUse, new_call_id
from neta.neo.base.schema import Json
from neta.neo.config.model import Config, WireName
from neta.neo.providers import anthropic, chat, gemini, ollama, responses
from neta.neo.providers.catalog import PROVIDERS, Provider, address_of, wire_for
from neta.neo.providers.concessions import Concessions, Step, further
from neta.neo.providers.encoding import Encoder
from neta.neo.providers.errors import ProviderError, from_stream
from neta.neo.providers.http import Http
from neta.neo.providers.keys import Keys, key_variable, what_is_missing
from neta.neo.providers.liveness import LiveEvents
from neta.neo.providers.loose_json import read_arguments
from neta.neo.providers.patience import Patience
from neta.neo.providers.prices import own_price
from neta.neo.providers.wire import Delta, DraftReply, Finish, Request, Target, Wire

Show = Callable[[Event], Awaitable[None]]

WIRES: dict[WireName, Wire] = {
    "chat": chat.WIRE,
    "responses": responses.WIRE,
    "anthropic": anthropic.WIRE,
    "gemini": gemini.WIRE,
    "ollama": ollama.WIRE,
}
CONCESSIONS = 12  # for one request
CUT_OFF = "Not run: the reply reached the output limit, so this call may be incomplete. Send it in smaller pieces."


class ModelReply(Struct):
    message: Assistant
    finish: Finish
    spend: Spend


class Client:
    """Reads `config` afresh for every request, so a change of model or provider needs nothing more."""

    def __init__(self, config: Config, keys: Keys) -> None:
        self.config, self.keys = config, keys
        self._http, self._encoder = Http(), Encoder()
        self._key: str | None = None
        self._conceded: dict[tuple[str, bool], Concessions] = {}  # by model; requests on the side have their own

    async def aclose(self) -> None:
        await self._http.aclose()

    async def models(self, seconds: float = 15) -> list[str]:
        provider = self._provider()
        if provider.codex_login:  # its service documents no list
            return list(dict.fromkeys(filter(None, (self.config.model, provider.default_model))))
        wire = WIRES[self.config.wire or provider.wire]
        try:
            document = await self._http.fetch(
                self._root(wire) + wire.models_path, await self._headers(provider, wire), seconds=seconds
            )
            return [str(name) for name in wire.models(document)]
        except ProviderError as error:
            raise self._worded(provider, error) from None
        except (KeyError, TypeError, AttributeError) as error:
            raise ProviderError(
                "invalid_request", f"{provider.name} sent no list of models. Check base_url."
            ) from error

    async def ask(self, request: Request, show: Show | None = None) -> ModelReply:
        """One whole reply, streamed to `show` on the way. Raises ProviderError."""
        provider = self._provider()
        target = Target(provider, await self._model(provider), self.config)
        key = target.source, bool(request.binding)
        made = self._conceded.get(key, Concessions())
        if made.has_new_images(request):
            made = self._conceded[key] = await run_sync(made.with_images_fitted, request, abandon_on_cancel=True)
        notices: list[str] = []

        async def relay(event: Event) -> None:
            """A concession is told of only once it has worked."""
            while show and notices and not isinstance(event, Retrying):
                await show(Notice(notices.pop(0)))
            if show:
                await show(event)

        for tries_left in range(CONCESSIONS, -1, -1):
            try:
                reply = await self._patiently(replace(target, without=made.without), made.apply(request), relay)
                break
            except ProviderError as error:
                step = await run_sync(self._concede, made, target, request, error, abandon_on_cancel=True)
                if not (step and tries_left):
                    raise self._worded(provider, error) from None
                made, notice = step
                notices.append(f"{notice}, after {provider.name} said: {one_line(self._without_key(str(error)), 300)}")
        self._conceded[key] = made
        while show and notices:
            await show(Notice(notices.pop(0)))
        return reply

    def _concede(self, made: Concessions, target: Target, request: Request, error: ProviderError) -> Step | None:
        """The first step that makes a difference to what is sent."""

        def body(concessions: Concessions) -> Json:
            return self._wire(target).body(replace(target, without=concessions.without), concessions.apply(request))

        steps = further(made, target, request, error)
        return next((step for step in steps if step[0] != made and body(step[0]) != body(made)), None)

    async def _patiently(self, target: Target, request: Request, show: Show) -> ModelReply:
        patience, refused = Patience(self.config.overload_wait_seconds), None
        while True:
            try:
                return await self._attempt(target, request, show, refused)
            except ProviderError as error:
                if error.kind == "auth" and target.provider.codex_login and self._key and not refused:
                    refused = self._key
                    continue
                reason, outlook = self._without_key(str(error)), patience.outlook()
                if error.spend:
                    await show(Retrying(reason, 0))  # what it streamed is void
                if (pause := patience.pause(error)) is None:
                    raise
                busy = f"{target.provider.name} is overloaded; Neo keeps trying for {outlook}. " * error.overloaded
                await show(Retrying(busy + reason, pause))
            await anyio.sleep(pause)

    def _wire(self, target: Target) -> Wire:
        return WIRES[self.config.wire or wire_for(target.provider, target.model)]

    async def _attempt(self, target: Target, request: Request, show: Show, refused: str | None) -> ModelReply:
        provider, wire = target.provider, self._wire(target)
        url = self._root(wire) + wire.path.format(model=quote(target.model.removeprefix("models/"), safe=""))
        headers = await self._headers(provider, wire, refused)
        if provider.session_header and request.session:
            headers[provider.session_header] = request.session
        stops = [] if wire.takes_stops else [stop for stop in self.config.stop_sequences if stop]
        draft = DraftReply()
        body = self._encoder.encode(wire, target, request)
        events = self._http.events(url, headers, body, self.config.request_timeout_seconds)
        live = LiveEvents(events, self.config.request_timeout_seconds)
        try:
            async with aclosing(events):
                while (event := await live.next(finished=draft.finish is not None)) is not None:
                    deltas = _read(wire, draft, event)
                    live.note(event, bool(deltas))
                    if stops and deltas and _stopped(draft, stops):
                        break
                    for delta in deltas:
                        await show(delta)
        except ProviderError as error:
            if error.kind != "network" or draft.finish is None:
                raise
        return _whole(target, request, draft)

    def _provider(self) -> Provider:
        if missing := what_is_missing(self.config, self.keys):
            raise ProviderError("auth", missing)
        return PROVIDERS[self.config.provider or ""]

    async def _model(self, provider: Provider) -> str:
        name = self.config.model or provider.default_model or next(iter(await self.models()), None)
        if not name:
            raise ProviderError("invalid_request", f"{provider.name} lists no models. Name one with --model.")
        self.config.model = name
        return name

    def _root(self, wire: Wire) -> str:
        return wire.root((address_of(self.config) or "").strip().rstrip("/"))

    async def _headers(self, provider: Provider, wire: Wire, refused: str | None = None) -> dict[str, str]:
        self._key, extra = None, dict[str, str]()
        if provider.codex_login:
            from neta.neo.providers.codex_login import login

            self._key, extra = await login(self._http, refused)
        else:
            self._key = self.keys.find(self.config)
        return {**wire.headers, **extra, **(wire.key_headers(self._key) if self._key else {})}

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if self._key and len(self._key) >= 8 else text

    def _worded(self, provider: Provider, error: ProviderError) -> ProviderError:
        message = f"{provider.name}: {self._without_key(str(error)).rstrip('.')}."
        if error.wait:
            message += f" It resets at {time.strftime('%Y-%m-%d %H:%M:%S UTC', time.gmtime(time.time() + error.wait))}."
        elif error.kind == "auth" and (variable := key_variable(self.config)):
            message += f" Check the key in {variable}, or in the vault."
        elif error.kind in ("rate_limit", "server_error"):
            message += " Try again later, or choose another model."
        elif error.kind == "billing":
            message += " Add credit or raise the limit there, or choose another provider."
        elif error.kind == "overflow":
            message += " Shorten the request, start a new session, or choose a model with more context."
        worded = ProviderError(error.kind, message, wait=error.wait)
        worded.spend = error.spend
        return worded


def _read(wire: Wire, draft: DraftReply, event: Json) -> list[Delta]:
    if event.get("error"):
        raise from_stream(event["error"])
    try:
        return list(wire.read(draft, event))
    except (LookupError, TypeError, AttributeError, ValueError) as error:
        message = f"The reply is not in the expected format ({error!r}). Check provider and base_url."
        raise ProviderError("server_error", message) from error


def _stopped(draft: DraftReply, stops: list[str]) -> bool:
    """Stop sequences, for a wire that has none."""
    text = "".join(draft.text)
    ends = [text.index(stop) for stop in stops if stop in text]
    if ends:
        draft.text, draft.finish = [text[: min(ends)]], "stop"
    return bool(ends)


def _whole(target: Target, request: Request, draft: DraftReply) -> ModelReply:
    if draft.finish is None:
        raise ProviderError("network", "The reply broke off before its end.", retry=True)
    if (usd := own_price(target.config, target.model, draft.usage)) is not None:
        draft.usage.usd = usd
    spend = Spend(target.provider.name, target.model, draft.usage)
    if draft.out_of_context:
        error = ProviderError("overflow", "The context filled up in the middle of the reply.")
        error.spend = spend
        raise error
    limit = target.config.max_output_tokens if target.provider.output_limit else None
    if limit and draft.usage.output == limit and draft.finish == "stop":
        draft.finish = "length"  # some servers call a reply complete when they have cut it off
    calls: dict[str, ToolUse] = {}
    for drafted in draft.calls:
        call = ToolUse(str(drafted.id), str(drafted.name) or "unnamed", {})
        if not call.id or call.id in calls:
            call.id = new_call_id()
        if draft.finish != "stop":
            call.fault = CUT_OFF
        elif (arguments := read_arguments("".join(drafted.pieces))) is None:
            call.fault = "Not run: the arguments are not one whole JSON object. Send the call again."
        else:
            call.arguments = arguments
        calls[call.id] = call
    text, thinking = (_mended("".join(map(str, pieces))) for pieces in (draft.text, draft.thinking))
    message = Assistant(text, list(calls.values()), thinking, target.source, draft.verbatim, request.binding)
    return ModelReply(message, draft.finish, spend)


def _mended(text: str) -> str:
    """Some servers end a fragment between the two halves of a surrogate pair."""
    return text if text.isascii() else encodable(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
