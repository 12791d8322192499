"""Calls written as text, in every form: whole, cut off, mangled and blown up."""

import json

from fixtures.fuzz import mangled, promptly, pumped, seeded
from neta.neo.core.written import calls_in
from neta.neo.providers.loose_json import read_arguments
from neta.neo.tools.base import ToolRegistry
from neta.neo.tools.dialects import translated
from neta.neo.tools.edit import EDIT_FILE, WRITE_FILE
from neta.neo.tools.read import READ_FILE
from neta.neo.tools.search import SEARCH_FILES
from neta.neo.tools.shell import JOB, SHELL

TOOLS = ToolRegistry()
TOOLS.add([EDIT_FILE, WRITE_FILE, READ_FILE, SEARCH_FILES, SHELL, JOB])
INNER = '{"tool": "shell", "command": "inner"}'
WORDS = [*"ab é\"\\{}[],:<>`'“”\n", "```", "</p>", "<b>", "null", "Let me ", "example", INNER]
# What only JSON can carry, as it would end or open a tag.
MARKUP = ["</tool_call>", "<function=shell><parameter=command>inner</parameter></function>", "</think>", "<think>"]
PIECES = [
    *WORDS,
    *MARKUP,
    *("<tool_call>", "<shell>", "<parameter=a>", "</parameter>", "<arg_key>", "[TOOL_CALLS]", "*** Begin Patch\n"),
    *('{"', '"tool":', "1e999", "NaN", "9" * 5000, "\\u", "\\ud800", "\0", "\t", "~~~", "<a>", "‘", "’", "<|", "\r"),
]
OPENINGS = ["", "Let me do that.\n", "<think>Hm.</think>", "I'll write it now:\n\n"]


def _each(form, arguments):
    return "".join(form.format(key, value) for key, value in arguments.items())


AS_JSON = [
    lambda name, given: json.dumps({"tool": name, **given}),
    lambda name, given: json.dumps({"tool": name, "arguments": given}, ensure_ascii=False, indent=1),
    lambda name, given: f"```json\n{json.dumps([{'name': name, 'arguments': json.dumps(given)}])}\n```",
    lambda name, given: f"<tool_call>\n{json.dumps({'name': name, 'arguments': given})}\n</tool_call>",
    lambda name, given: f"[TOOL_CALLS]{name}[ARGS]{json.dumps(given)}",
    lambda name, given: f"<function={name}>{json.dumps(given, ensure_ascii=False)}</function>",
]
AS_TAGS = [
    lambda name, given: f"<function={name}>{_each('<parameter={0}>{1}</parameter>', given)}</function>",
    lambda name, given: (
        f'<invoke name="{name}">' + _each('\n<parameter name="{0}">{1}</parameter>', given) + "</invoke>"
    ),
    lambda name, given: (
        f"<tool_call>{name}{_each('<arg_key>{0}</arg_key><arg_value>{1}</arg_value>', given)}</tool_call>"
    ),
    lambda name, given: f"<{name}>{_each('<{0}>{1}</{0}>', given)}</{name}>",
]


def a_reply(chance):
    """Its text, and the arguments of the one call of write_file that it makes."""
    form = chance.choice(AS_JSON + AS_TAGS)
    words = WORDS + MARKUP * (form in AS_JSON)
    given = {"path": "a", "content": "x" + "".join(chance.choices(words, k=chance.randrange(8)))}
    return chance.choice(OPENINGS) + form("write_file", given), given


def runnable(text, complete=True):
    with promptly(text):
        calls = [part for call in calls_in(text, TOOLS.names, [], complete) for part in translated(call, TOOLS)]
        json.dumps([call.arguments for call in calls], allow_nan=False)  # they are sent back with every request
    return [(call.name, call.arguments) for call in calls if not call.fault]


@seeded
def test_a_call_is_read_exactly_and_nothing_inside_it_is_a_call(chance):
    for _ in range(500):
        text, given = a_reply(chance)
        assert runnable(text) == [("write_file", given)], text


@seeded
def test_a_reply_that_is_cut_off_runs_the_whole_call_or_none(chance):
    for _ in range(1000):
        text, given = a_reply(chance)
        cut = text[: chance.randrange(len(text))]
        assert runnable(cut, complete=False) in ([], [("write_file", given)]), cut


@seeded
def test_any_text_gives_calls_that_can_be_sent_back(chance):
    for _ in range(1000):
        given = {
            chance.choice(["offset", "timeout", "edits", "range", "glob", "type"]): chance.choice([1, [1], {}, "2"])
        }
        text = mangled(chance, chance.choice(AS_JSON + AS_TAGS)(chance.choice(TOOLS.names), given), PIECES)
        assert all(isinstance(name, str) and isinstance(arguments, dict) for name, arguments in runnable(text))
        with promptly(native := mangled(chance, json.dumps(chance.choice([given, json.dumps(given)])), PIECES)):
            json.dumps(read_arguments(native), allow_nan=False)


@seeded
def test_a_model_in_a_rut_holds_nothing_up(chance):
    for _ in range(10):
        assert len(runnable(pumped(chance, a_reply(chance)[0], PIECES, 200_000))) < 10_000


def test_a_file_that_shows_a_call_is_written_and_the_call_is_not_made():
    given = {"path": "a", "content": MARKUP[1]}
    text = json.dumps({"tool": "write_file", **given})
    assert (runnable(text), runnable(text[:-2], complete=False)) == ([("write_file", given)], [])


def test_a_number_that_json_cannot_carry_stays_text():
    assert runnable('{"tool": "read_file", "path": "a", "limit": 1e999}')[0][1]["limit"] == "1e999"
    assert read_arguments(json.dumps('{"a": NaN, "b": -1e999}')) == {"a": "NaN", "b": "-1e999"}
