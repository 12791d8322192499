import json
import random

import pytest

from fixtures.canned import chat_delta, chat_text, sse
from neta.neo.providers.loose_json import read_arguments, scan
from neta.neo.providers.text_tool_calls import written_calls

KNOWN = ("read_file", "shell", "write_file")
CALL = '{"tool":"read_file","path":"a"}'


def found(text, **options):
    return [(call.name, call.arguments) for call in written_calls(text, KNOWN, **options)]


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"[{CALL}]",
        f'{{"type":"tool_calls","calls":[{CALL}]}}',
        f'{{"calls":[{CALL}]}}',
        f"```json\n{CALL}\n```",
        f"Voilà, größer {{so}}:\n```\n{CALL}\n```\n",
        f"I will read it now. {CALL}",
        f"Let me see what format it has and what it contains:\n{CALL}",
        f"I would like to read it first:\n{CALL}",
        f"<json>{CALL}</json>",
        f"<tool_call>\n{CALL}\n</tool_call>\nThen I will answer.",
        f'<think>Or {{"tool":"shell","command":"x"}}?</think>{CALL}',
        '{"name":"read_file","arguments":{"path":"a"}}',
        '{"tool_calls":[{"id":"1","type":"function","function":{"name":"read_file","arguments":"{\\"path\\":\\"a\\"}"}}]}',
        '[{"tool":"read_file","path":"a",},]',
        '{"calls":[{"tool":"read_file","arguments":{"path":"a"',
        '{"calls":[{"tool":"read_file","path":"a"]}',
        '{"tool":"read_file","path":"a',
        '```json\n{"tool":"read_file","path":"a}\n```',
        '```json\n{"tool":"read_file","path":"a"\n```',
        "{“tool”: “read_file”, “path”: “a”}",
        "{‘tool’: ‘read_file’, ‘path’: ‘a’}",
        f"~~~json\r\n{CALL}\r\n~~~\r\n",
        f"Reading it: {CALL}.",
        f"{CALL}<|eot_id|>",
        f"I'll read the file first.\n```json\n{CALL}\n```\nThen I can answer.",
        f"I don't know what it holds, so let me read it:\n{CALL}",
        f"Let me read src/example.py and sample.txt:\n{CALL}",
        f"Next, the examples folder:\n{CALL}",
    ],
)
def test_every_form_gives_the_same_call(text):
    assert found(text) == [("read_file", {"path": "a"})]


@pytest.mark.parametrize(
    "text",
    [
        f"A call is written {CALL} and nothing more.",
        f"Send `{CALL}`",
        f"For example:\n```json\n{CALL}\n```",
        f"The format is:\n{CALL}",
        f"Here it is:\n```json\n{CALL}\n```\nIt reads a file.",
        f"> {CALL}",
        f"I will not run this: {CALL}",
        f"Let me show you an example: {CALL}",
        f"Let me explain how a call is written:\n{CALL}\nThat reads a file.",
        f"I will describe the format.\n{CALL}\nThat is all.",
        f"Let me stress that I won’t run this: {CALL}",
        '{"tool":"hammer","weight":3}',
        '{"name":"shell","version":"1.0"}',
        f'{{"settings":{CALL}}}',
        f'{{"log": {CALL}, oops}}',
        '{"tool":"shell","command":"rm -r build" and then some',
        '{"tool":"shell","command":"echo "hi" > a"}',
        f"<think>{CALL}",
        '{"a' * 20_000,
        '[{"a":' * 20_000,
    ],
    ids=lambda text: text[:40],
)
def test_json_that_is_only_quoted_or_is_broken_is_no_call(text):
    assert found(text) == []


def test_json_repeated_from_a_result_is_no_call():
    text = f"Here is the file:\n```json\n{CALL}\n```"
    assert found(text) and not found(text, seen=[json.dumps(json.loads(CALL), indent=2)])


def test_repairs_leave_the_inside_of_strings_alone():
    content = 'a,} “b” {"c": [1,]} ```'
    text = json.dumps({"tool": "write_file", "content": content}, ensure_ascii=False)[:-1] + ",}"
    assert found(text) == [("write_file", {"content": content})]


def test_several_calls_keep_their_order():
    assert [name for name, _ in found(f'```\n{CALL}\n```\n```\n{{"tool":"shell"}}\n```')] == ["read_file", "shell"]


def test_an_announcement_covers_a_series_and_not_what_is_quoted_after_it():
    text = f'Let me do both:\n{CALL}\n{{"tool":"shell"}}\nThe other is\n{{"tool":"write_file"}}\nwhich can wait.'
    assert [name for name, _ in found(text)] == ["read_file", "shell"]


def test_nesting_has_a_limit():
    assert scan("[" * 64 + "]" * 64, 0) and not scan("[" * 65 + "]" * 65, 0)


def test_valid_json_is_read_as_it_is_and_no_prefix_of_it_is_whole():
    chance = random.Random(2)

    def value(depth):
        text = "".join(chance.choices('ab"\\{}[],:“”\n é', k=chance.randrange(6)))
        nested = depth and chance.choice([[value(depth - 1)], {text: value(depth - 1), "k": value(depth - 1)}])
        return chance.choice([text, -1.5e-7, True, None, nested, nested])

    for _ in range(200):
        arguments = {"a": value(3)}
        text = json.dumps(arguments, ensure_ascii=chance.random() < 0.5)
        assert scan(text, 0).value == arguments
        assert all(read_arguments(text[:end]) is None for end in range(1, len(text)))


CUT = '{"tool": "shell", "command": "touch a'


@pytest.mark.parametrize(
    ("reply", "config"),
    [
        (chat_text(CUT, "length"), {}),
        (chat_text(CUT), {"stop_sequences": ["b"]}),
        (
            sse(
                chat_delta(
                    "tool_calls", tool_calls=[{"function": {"name": "shell", "arguments": '{"command": "touch a'}}]
                )
            ),
            {},
        ),
    ],
    ids=["token-limit", "stop-sequence", "labelled-as-finished"],
)
def test_a_call_that_may_be_cut_off_is_never_completed(turn_on, canned, inside, reply, config):
    turn_on(canned(reply, chat_text("ok")), **config)
    assert not (inside.repo / "a").exists()
    turn_on(canned(chat_text(CUT), chat_text("ok")))
    assert (inside.repo / "a").exists()
