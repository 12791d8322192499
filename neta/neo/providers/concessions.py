"""What is changed in requests so that one model takes them. The saved conversation stays as it is."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from neta.neo.base.messages import Assistant, Image, Message, ToolResult, User
from neta.neo.base.schema import Json
from neta.neo.providers import images, schemas
from neta.neo.providers.errors import ProviderError
from neta.neo.providers.wire import Feature, Offered, Request, Target

_OUTSIDE = "mcp__"  # starts the name of a tool that we did not describe
_LEFT_OUT = "[An image was left out here: this model cannot take it.]"
_FLAGGED = "[Left out: the provider's content filter refused this. Do not fetch it again.]"
_TOOL_NUMBER = r"(?:function_?declarations|tools)[.\[](\d+)(?!\S*declarations)"


class Described(Struct):
    name: str
    description: str
    schema: Json


class Concessions(Struct, frozen=True):
    # By the id of the original, which is kept so that its id is not used again.
    messages: dict[int, tuple[Message, Message]] = field(default_factory=dict)
    simplified: frozenset[str] = frozenset()  # tools
    withheld: frozenset[str] = frozenset()  # tools
    without: frozenset[Feature] = frozenset()

    def apply(self, request: Request) -> Request:
        tools = [self._tool(tool) for tool in request.tools if tool.name not in self.withheld]
        return replace(request, tools=tools, messages=self.sent(request.messages))

    def sent(self, messages: Sequence[Message]) -> Sequence[Message]:
        swapped = self.messages
        return [swapped[id(one)][1] if id(one) in swapped else one for one in messages] if swapped else messages

    def _tool(self, tool: Offered) -> Offered:
        schema = schemas.with_object_root(tool.schema)
        schema = schemas.simplified(schema) if tool.name in self.simplified else schema
        return tool if schema is tool.schema else Described(tool.name, tool.description, schema)

    def has_new_images(self, request: Request) -> bool:
        return any(_images(one) and id(one) not in self.messages for one in request.messages)

    def with_images_fitted(self, request: Request) -> "Concessions":
        """Slow. Each message is looked at once, and one that has left the conversation is forgotten."""
        known = {id(one): self.messages[id(one)] for one in request.messages if id(one) in self.messages}
        new = {id(one): (one, _fitted(one)) for one in request.messages if _images(one) and id(one) not in known}
        return replace(self, messages=known | new)

    def changing(self, request: Request, change: Callable[[Message], Message]) -> "Concessions":
        pairs = zip(request.messages, self.sent(request.messages), strict=True)
        changed = {id(one): (one, new) for one, sent in pairs if (new := change(sent)) != sent}
        return replace(self, messages=self.messages | changed)


Step = tuple[Concessions, str]  # with what to tell the person
Remedy = Callable[[Concessions, Target, Request, str], Iterator[Step]]


def further(made: Concessions, target: Target, request: Request, error: ProviderError) -> Iterator[Step]:
    """What could be given up next to have the request taken, the likeliest first. A step may change nothing."""
    said = error.said
    remedies: list[Remedy] = []
    if error.kind == "overflow" and re.search(r"\b413\b|too.large|bytes", f"{error} {said}", re.I):
        remedies = [_fewer_images]
    elif error.kind == "no_images":
        about_one = re.search(r"size|dimension|exceed|large|many|most|type|format|valid|process|decod", said, re.I)
        remedies = [_fewer_images, _no_images] if about_one else [_no_images]
    elif error.kind == "invalid_request" and error.status in (400, 422):
        named = [remedy for words, remedy in _BY_WORDS if re.search(words, said, re.I)]
        remedies = named or [_no_reasoning, _plainer_tools, _fewer_images, _no_images]
    for remedy in remedies:
        yield from remedy(made, target, request, said)


def _fewer_images(made: Concessions, target: Target, request: Request, said: str) -> Iterator[Step]:
    yield made.changing(request, lambda one: _fitted(one, small=True)), "Images were made smaller, or left out"
    newest = next((one for one in reversed(made.sent(request.messages)) if _images(one)), None)
    yield made.changing(request, lambda one: one if one is newest else _imageless(one)), "Older images were left out"


def _no_images(made: Concessions, target: Target, request: Request, said: str) -> Iterator[Step]:
    yield made.changing(request, _imageless), "The images were left out"


def _no_reasoning(made: Concessions, target: Target, request: Request, said: str) -> Iterator[Step]:
    def bare(one: Message) -> Message:
        return replace(one, verbatim=[], thinking="") if isinstance(one, Assistant) else one

    if not re.search(_DEMANDS_REASONING, said, re.I):
        yield made.changing(request, bare), "The model's earlier reasoning was left out"


def _blank_reasoning(made: Concessions, target: Target, request: Request, said: str) -> Iterator[Step]:
    yield _without(made, "calls without reasoning"), "Another model's calls were sent with blank reasoning"


def _no_summaries(made: Concessions, target: Target, request: Request, said: str) -> Iterator[Step]:
    yield _without(made, "summaries"), "The model's thinking is not shown"


def _other_thinking(made: Concessions, target: Target, request: Request, said: str) -> Iterator[Step]:
    if target.config.thinking is False:
        yield _without(made, "thinking off"), "Thinking is set to low in place of off"
    yield _without(made, "thinking", "summaries"), "Thinking is left to the model"


def _plainer_tools(made: Concessions, target: Target, request: Request, said: str) -> Iterator[Step]:
    names = [tool.name for tool in request.tools if tool.name not in made.withheld]
    accused = [name for name in names if re.search(rf"""['"`]{re.escape(name)}\\?['"`]""", said)]
    accused = accused or [names[int(n)] for n in re.findall(_TOOL_NUMBER, said, re.I) if int(n) < len(names)]
    outside = [name for name in accused or names if name.startswith(_OUTSIDE)]
    for group in (accused or outside, names if re.search(r"schema", said, re.I) and not accused else []):
        yield replace(made, simplified=made.simplified.union(group)), f"A simpler schema is sent for {_some(group)}"
    yield replace(made, withheld=made.withheld.union(outside)), f"The model is not offered {_some(outside)}"


def _plainer_calls(made: Concessions, target: Target, request: Request, said: str) -> Iterator[Step]:
    """Another model, or a confused one, may have left ids that repeat, or names that no tool could have."""
    numbers, ids = itertools.count(), dict[str, str]()

    def named(name: str) -> str:
        return re.sub(r"[^\w-]", "_", name, flags=re.ASCII)[:64]

    def plain(one: Message) -> Message:
        if isinstance(one, ToolResult):
            return replace(one, call_id=ids.get(one.call_id, one.call_id), name=named(one.name))
        if isinstance(one, User) or not one.calls:
            return one
        ids.update({call.id: f"c{next(numbers):08}" for call in one.calls})  # some take exactly nine characters
        return replace(one, calls=[replace(c, id=ids[c.id], name=named(c.name)) for c in one.calls], verbatim=[])

    yield made.changing(request, plain), "Earlier calls were sent with plain ids and names"


def _no_flagged_text(made: Concessions, target: Target, request: Request, said: str) -> Iterator[Step]:
    """The newest prompt stays: if that is what was refused, the person must hear so."""
    sent = made.sent(request.messages)
    unanswered = list(itertools.takewhile(lambda one: not isinstance(one, Assistant), reversed(sent)))
    newest = next((one for one in reversed(sent) if isinstance(one, User) and one.kind == "prompt"), None)
    results = [one for one in sent if isinstance(one, ToolResult)]
    dropped = [one for one, after in itertools.pairwise(sent) if isinstance(one, User) and isinstance(after, User)]
    for suspects, what in ((unanswered, "The latest input was"), ([*dropped, *results], "Earlier input was")):
        marked = {id(one) for one in suspects if one is not newest}
        yield made.changing(request, partial(_blanked, marked)), f"{what} left out"


def _blanked(marked: set[int], message: Message) -> Message:
    if isinstance(message, Assistant) or id(message) not in marked:
        return message
    return replace(message, text=_FLAGGED, images=[])


_DEMANDS_REASONING = r"reasoning_content.*(missing|must be passed)|missing.*reasoning_content"
_BY_WORDS: tuple[tuple[str, Remedy], ...] = (
    (r"schema|\btools\b|function.?declaration|function\.parameters|grammar", _plainer_tools),
    (_DEMANDS_REASONING, _blank_reasoning),
    (r"signature|encrypted|different conversation|block|reasoning[_ ](details|content|item)|\brs_", _no_reasoning),
    (r"display|summar|include_?thoughts", _no_summaries),
    (r"think|reasoning|effort|'(none|minimal|disabled)'|budget", _other_thinking),
    (r"think|reasoning|thought", _no_reasoning),
    (r"tool.?(use|call)|call.?id|function.?(call|response)|(input|messages)\W\S*name", _plainer_calls),
    (r"content.?filter|(content|usage|management) policy|inappropriate|data.?inspection|exists risk", _no_flagged_text),
)


def _without(made: Concessions, *features: Feature) -> Concessions:
    return replace(made, without=made.without.union(features))


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if names[3:] else "")


def _images(message: Message) -> list[Image]:
    return [] if isinstance(message, Assistant) else message.images


def _fitted(message: Message, small: bool = False) -> Message:
    if isinstance(message, Assistant) or not message.images:
        return message
    fits = [images.fitted(image, small) for image in message.images]
    return _with(message, [image for image, _ in fits if image], *(note for _, note in fits))


def _imageless(message: Message) -> Message:
    return message if isinstance(message, Assistant) or not message.images else _with(message, [], _LEFT_OUT)


def _with(message: User | ToolResult, kept: list[Image], *notes: str) -> Message:
    return replace(message, text="\n".join([message.text, *filter(None, notes)]), images=kept)
