"""Servers that refuse a part of a request. None of them may end the conversation."""

import base64
import io
import json
import random

import anyio
import PIL.Image
import pytest

from fixtures.canned import chat_delta, chat_text, document, sse
from fixtures.neo import KEY, Recorder
from neta.neo.base.events import Notice, ToolFinished
from neta.neo.base.messages import Assistant, Image, ToolResult, ToolUse, User
from neta.neo.config.model import Config
from neta.neo.providers import images, schemas
from neta.neo.providers.client import Client
from neta.neo.providers.concessions import Described
from neta.neo.providers.keys import Keys
from neta.neo.providers.wire import Block, Request

ENDS = {
    "custom-openai": chat_text("ok"),
    "anthropic": sse({"type": "message_delta", "delta": {"stop_reason": "end_turn"}}, {"type": "message_stop"}),
    "openai": sse({"type": "response.completed", "response": {}}),
    "gemini": sse({"candidates": [{"finishReason": "STOP"}]}),
    "ollama": sse({"done": True}),
}


def picture(size, kind="PNG", mode="RGB", noise=False, **options):
    drawn = PIL.Image.new(mode, size)
    if noise:
        drawn.frombytes(random.Random(1).randbytes(size[0] * size[1] * len(mode)))
    drawn.save(saved := io.BytesIO(), kind, **options)
    return Image(f"image/{kind.lower()}", base64.b64encode(saved.getvalue()).decode())


def opened(image):
    return PIL.Image.open(io.BytesIO(base64.b64decode(image.data)))


def sent_images(body):
    parts = [
        part for message in body["messages"] if isinstance(message["content"], list) for part in message["content"]
    ]
    return [Image("", part["image_url"]["url"].partition(",")[2]) for part in parts if "image_url" in part]


@pytest.fixture
def strict(inside, canned, monkeypatch):
    """Asks twice a server that refuses whatever `objects` to. Gives the last body, and what the person was told."""
    monkeypatch.setenv("GEMINI_API_KEY", KEY)

    def ask(objects, words, *messages, tools=(), provider="custom-openai", status=400, **config):
        refusal = document({"error": {"message": words}}, status)
        server, watcher = canned(lambda got: refusal if objects(got.body) else ENDS[provider]), Recorder()
        client = Client(Config(provider, "m", server.url, **config), Keys())
        request = Request([Block("system")], messages or [User("go")], tools, "session", "binding")

        async def twice():
            try:
                await client.ask(request, watcher.show)
                before = len(server.requests)
                await client.ask(request, watcher.show)
                assert len(server.requests) == before + 1, "what was learnt is not kept"
            finally:
                await client.aclose()

        anyio.run(twice)
        return server.requests[-1].body, "\n".join(notice.text for notice in watcher.of(Notice))

    return ask


@pytest.mark.parametrize(
    ("given", "kind", "size"),
    [
        (lambda: picture((1280, 9000)), "PNG", (284, 2000)),
        (lambda: picture((4000, 10), "JPEG", "CMYK"), "JPEG", (2000, 5)),
        (lambda: picture((1200, 1200), mode="RGBA", noise=True), "JPEG", (1200, 1200)),
        (lambda: picture((9, 9), "BMP"), "PNG", (9, 9)),
        (lambda: picture((3000, 3), mode="I;16"), "PNG", (2000, 2)),
        (
            lambda: picture((9, 9), "GIF", save_all=True, append_images=[PIL.Image.new("RGB", (9, 9), "red")]),
            "PNG",
            (9, 9),
        ),
        (lambda: Image("image/png", picture((9, 9), "JPEG").data), "JPEG", (9, 9)),
    ],
    ids=["tall", "cmyk", "heavy", "bmp", "16-bit", "animated", "mislabelled"],
)
def test_an_image_is_brought_within_every_providers_limits(given, kind, size):
    image, _ = images.fitted(given())
    assert (opened(image).format, opened(image).size, image.media_type) == (kind, size, f"image/{kind.lower()}")
    assert len(image.data) <= 5_000_000


def test_the_model_is_told_of_scaling_and_of_what_cannot_be_sent(strict):
    fine, drawing = picture((9, 9)), Image("image/svg+xml", base64.b64encode(b"<svg/>").decode())
    body, told = strict(lambda body: False, "", User("go", [fine, picture((10, 4000)), drawing]))
    assert sent_images(body)[0].data == fine.data and len(sent_images(body)) == 2 and not told
    assert all(words in body["messages"][1]["content"][0]["text"] for words in ("10×4000 to 5×2000", "left out"))


DAMAGED = Image("image/png", picture((300, 300), noise=True).data[:400])


@pytest.mark.parametrize(
    ("objects", "status", "words", "left"),
    [
        (lambda sent: DAMAGED.data in [one.data for one in sent], 400, "Could not process image", 2),
        (lambda sent: len(sent) > 1, 400, "At most 1 image(s) may be provided in one request", 1),
        (lambda sent: len(sent) > 1, 413, "request_too_large", 1),
        (bool, 400, "this model does not support image input", 0),
        (bool, 422, "unknown variant, expected text", 0),
    ],
)
def test_no_more_images_are_given_up_than_must_be(strict, objects, status, words, left):
    history = User("a", [DAMAGED, picture((1500, 9))]), Assistant("seen"), User("b", [picture((9, 9))])
    body, told = strict(lambda body: objects(sent_images(body)), words, *history, status=status)
    assert len(sent_images(body)) == left and words in told and len(history[0].images) == 2


def test_a_session_goes_on_past_a_refused_image_and_keeps_it_for_another_model(turn_on, canned):
    refusal = document({"error": {"message": "no image input"}}, 400)
    server, image = canned(lambda got: refusal if sent_images(got.body) else chat_text("ok")), picture((9, 9))
    again = {"setup": {"resume": turn_on(server, images=[image]).session}}
    assert turn_on(server, **again).outcome.text == "ok"
    assert sent_images(turn_on(canned(chat_text("ok")), **again).requests[0].body)[0].data == image.data


def test_a_union_at_the_root_becomes_one_object():
    def way(kind, name):
        return {"properties": {"kind": {"const": kind}, name: {"type": "string"}}, "required": ["kind", name]}

    schema = {"oneOf": [way("web", "url"), {"$ref": "#/$defs/file"}], "$defs": {"file": way("file", "path")}}
    flat = schemas.with_object_root(schema)
    assert flat.keys() == {"type", "properties", "required", "description", "$defs"} and flat["required"] == ["kind"]
    assert flat["description"] == "Give kind and url, or kind and path."
    assert schemas.simplified(flat)["properties"] == {
        "kind": {"type": "string", "enum": ["web", "file"]},
        **{name: {"type": "string"} for name in ("url", "path")},
    }
    assert schemas.with_object_root({}) == {"type": "object", "properties": {}}


def test_any_json_at_all_can_be_made_a_schema():
    chance = random.Random(1)
    keys = ["type", "properties", "items", "anyOf", "allOf", "$ref", "required", "enum", "const", "description", "a"]

    def junk(depth):
        if not depth or chance.random() < 0.3:
            return chance.choice([None, True, 1, "object", "array", "#", "#/properties/a", "a"])
        inner = [junk(depth - 1) for _ in range(3)]
        return inner if chance.random() < 0.3 else dict(zip(chance.sample(keys, 3), inner, strict=True))

    for _ in range(500):
        schema = dict(zip(chance.sample(keys, 4), (junk(3) for _ in range(4)), strict=True))
        assert schemas.simplified(schemas.with_object_root(schema))["type"] == "object"


ODD = {"type": "object", "properties": {"tags": {"type": ["array", "null"], "format": "odd"}, "me": {"$ref": "#"}}}
USUAL = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}}
TOOLS = [Described("shell", "", USUAL), Described("mcp__a__good", "", USUAL), Described("mcp__a__odd", "", ODD)]


@pytest.mark.parametrize(
    ("words", "untouched"),
    [
        ("Invalid schema for function 'mcp__a__odd': array schema missing items", 2),
        ("tools.2.custom.input_schema: JSON schema is invalid", 2),
        ("GenerateContentRequest.tools[0].function_declarations[2].parameters: missing field", 2),
        ("Request contains an invalid argument.", 1),
    ],
)
def test_a_refused_schema_is_simplified_and_then_its_tool_left_out(strict, words, untouched):
    body, told = strict(lambda body: "format" in json.dumps(body), words, tools=TOOLS)
    sent = [tool["function"]["parameters"] for tool in body["tools"]]
    assert sent.count(USUAL) == untouched and "mcp__a__odd" in told
    assert sent[2]["properties"]["tags"] == {"type": "array", "items": {"type": "string"}}
    body, told = strict(lambda body: "mcp__a__odd" in json.dumps(body), words, tools=TOOLS)
    assert len(body["tools"]) == untouched and "not offered" in told


@pytest.mark.parametrize(
    ("provider", "verbatim", "words"),
    [
        (
            "anthropic",
            [{"type": "thinking", "signature": "SEAL"}, {"type": "tool_use"}],
            "Invalid `signature` in `thinking` block",
        ),
        ("custom-openai", [{"reasoning_details": [{"data": "SEAL"}]}, {}], "bound to a different conversation"),
        ("openai", [{"type": "reasoning", "encrypted_content": "SEAL"}], "The encrypted content could not be verified"),
        ("gemini", [{"functionCall": {"name": "look"}, "thoughtSignature": "SEAL"}], "Corrupted thought signature."),
        ("openai", [{"type": "reasoning", "encrypted_content": "SEAL"}], "Bad request"),
    ],
)
def test_old_reasoning_that_is_refused_is_left_out(strict, provider, verbatim, words):
    reply = Assistant("", [ToolUse("a", "look", {})], "hm", f"{provider}/m", verbatim, "binding")
    history = User("go"), reply, ToolResult("a", "look", "seen")
    body, told = strict(lambda body: "SEAL" in json.dumps(body), words, *history, provider=provider, thinking=True)
    assert "earlier reasoning" in told and "\n" not in told and "seen" in json.dumps(body)


def test_another_models_calls_get_blank_reasoning_where_some_is_demanded(strict):
    history = User("go"), Assistant("", [ToolUse("a", "look", {})], "private", "other/m"), ToolResult("a", "look", "")
    words = "The `reasoning_content` in the thinking mode must be passed back to the API."
    body, _ = strict(lambda body: "reasoning_content" not in body["messages"][2], words, *history)
    assert body["messages"][2]["reasoning_content"] == ""


@pytest.mark.parametrize(
    ("provider", "off", "words"),
    [
        ("anthropic", '"disabled"', '"thinking.type.disabled" is not supported for this model.'),
        ("openai", '"none"', "Unsupported value: 'none' is not supported with this model."),
        ("custom-openai", '"none"', "Reasoning is mandatory for this endpoint and cannot be disabled."),
        ("ollama", '"think": false', "invalid think value"),
    ],
)
def test_a_model_that_must_think_thinks_little(strict, provider, off, words):
    body, told = strict(lambda body: off in json.dumps(body), words, provider=provider, thinking=False)
    assert '"low"' in json.dumps(body) and "low in place of off" in told


def test_a_model_that_cannot_think_or_show_it_is_not_asked_to(strict):
    words = "Your organization must be verified to generate reasoning summaries."
    body, _ = strict(lambda body: "summary" in body["reasoning"], words, provider="openai", thinking=True)
    assert body["reasoning"] == {"effort": "medium"}
    for thinking in (True, False):
        strict(lambda body: "reasoning" in body, "Unsupported: reasoning.effort", provider="openai", thinking=thinking)


def test_when_nothing_helps_the_refusal_stands_and_nothing_is_said_to_be_given_up(turn_on, canned):
    call = {"id": "a", "function": {"name": "list_files", "arguments": "{}"}}
    server = canned(sse(chat_delta("stop", tool_calls=[call])), document({"error": {"message": "No."}}, 400))
    played = turn_on(server, images=[picture((9, 9))])
    assert played.outcome.stop == "error" and "No." in played.outcome.problem
    assert len(played.requests) == 3 and not played.watcher.of(Notice)


def test_calls_that_a_provider_will_not_have_in_its_history_get_plain_ids_and_names(strict):
    def step():
        return Assistant("", [ToolUse("call_0", "tools.look up", {})]), ToolResult("call_0", "tools.look up", "")

    words = "messages.3.content.0: `tool_use` ids must be unique"
    body, _ = strict(lambda body: "call_0" in json.dumps(body), words, User("go"), *step(), *step())
    _, _, first, answer, second, last = body["messages"]
    assert (
        first["tool_calls"][0]["id"] == answer["tool_call_id"] != second["tool_calls"][0]["id"] == last["tool_call_id"]
    )
    assert first["tool_calls"][0]["function"]["name"] == "tools_look_up"


def test_text_that_a_filter_refuses_is_left_out_unless_it_is_the_newest_prompt(turn_on, canned, inside):
    (inside.repo / "page").write_text("ZZFLAGGED")
    refusal = document({"error": {"code": "content_filter", "message": "Filtered."}}, 400)
    call = {"id": "a", "function": {"name": "read_file", "arguments": '{"path": "page"}'}}

    def filtering(got):
        return refusal if "ZZFLAGGED" in json.dumps(got.body) else chat_text("ok")

    played = turn_on(canned(sse(chat_delta("stop", tool_calls=[call])), filtering))
    assert played.outcome.text == "ok" and "left out" in played.watcher.of(Notice)[0].text
    again = {"setup": {"resume": played.session}}
    assert "Filtered." in turn_on(canned(filtering), prompt="ZZFLAGGED", **again).outcome.problem
    assert turn_on(canned(filtering), **again).outcome.text == "ok"


def test_a_heavy_image_can_be_read_and_the_session_stores_it_scaled(turn_on, canned, inside):
    (inside.repo / "a.png").write_bytes(base64.b64decode(picture((2400, 800), noise=True).data))
    call = {"id": "a", "function": {"name": "read_file", "arguments": '{"path": "a.png"}'}}
    played = turn_on(canned(sse(chat_delta("stop", tool_calls=[call])), chat_text("ok")))
    assert "2400×800 to 2000×667" in played.results[0]
    assert sent_images(played.requests[1].body)[0].data == played.watcher.of(ToolFinished)[0].result.images[0].data


def test_no_damage_to_an_image_escapes_as_an_exception():
    photo, saved, dice = PIL.Image.new("RGB", (2100, 4)), io.BytesIO(), random.Random(1)
    photo.getexif().update({271: "a camera", 274: 6, 282: 72.0})
    photo.save(saved, "JPEG", exif=photo.getexif())
    for place in range(30, 90):
        data = bytearray(saved.getvalue())
        data[place] = dice.randrange(16)
        image, note = images.fitted(Image("image/jpeg", base64.b64encode(data).decode()), small=True)
        assert max(opened(image).size) <= 1024 if image else "left out" in note
