import pytest

from neta.neo.base.messages import ToolResult
from neta.neo.core.written import calls_in

TAGS = "<function=read_file>\n<parameter=path>\na\n</parameter>\n</function>"


def found(text, *history):
    calls = calls_in(text, ["read_file", "write_file", "shell"], history, complete=True)
    return ["fault" if call.fault else (call.name, call.arguments) for call in calls]


@pytest.mark.parametrize(
    "text",
    [
        TAGS,
        f"<think>hm</think>First this.\n<tool_call>\n{TAGS}\n</tool_call>\nThen more.",
        f"```xml\n{TAGS}\n```",
        '<function_calls>\n<invoke name="read_file">\n<parameter name="path">a</parameter></invoke></function_calls>',
        '<x:tool_call><x:invoke name="read_file"><x:parameter name="path" string="true">a</x:parameter></x:invoke>',
        "<tool_call>read_file\n<arg_key>path</arg_key>\n<arg_value>a</arg_value>\n</tool_call>",
        '<function=read_file>{"path": "a"}</function>',
        '[TOOL_CALLS]read_file[ARGS]{"path": "a"}',
        '<|tool_call_begin|>read_file<|tool_call_argument_begin|>{"path": "a"}<|tool_call_end|>',
        "<read_file>\n<path>a</path>\n</read_file>",
    ],
)
def test_every_kind_of_tag_gives_the_same_call(text):
    assert found(text) == [("read_file", {"path": "a"})]


def test_a_value_keeps_its_indentation_and_whatever_it_holds():
    content = '  <b>{"tool": "shell", "command": "x"}</b> &amp;\n'
    text = f"<function=write_file>\n<parameter=content>\n{content}</parameter>\n</function>\n{TAGS}"
    assert found(text) == [("write_file", {"content": content}), ("read_file", {"path": "a"})]


@pytest.mark.parametrize(
    "text",
    [
        "<function=write_file>\n<parameter=path>a</parameter>\n<parameter=content>half a fi",
        f"{TAGS}\n<function=shell><parameter=command>rm",
        "<tool_call>\nread_file(path='a')\n</tool_call>",
        'Running it.\n<tool_call>{"name": "shell", "arguments": {"command": "echo "hi" > a"}}</tool_call>',
        '{"tool":"shell","command":"echo "hi" > a"}',
        '{"name": "deploy", "arguments": {"to": "prod"}}',
        "*** Begin Patch\n*** Add File: a\n+half",
        "<shell>\n<command>ls",
    ],
)
def test_a_call_that_cannot_be_read_is_not_the_final_answer(text):
    assert found(text) == ["fault"]


@pytest.mark.parametrize(
    "text",
    [
        f"For example:\n{TAGS}",
        f"Here it is:\n```\n{TAGS}\n```\nIt reads a file.",
        "The parser now handles `<tool_call>` and `<function=name>` tags.",
        "It splits on <tool_call> and then on <function=name> tags.",
        "The template:\n```\n<tool_call>\n{{ call }}\n</tool_call>\n```\nThat is all.",
        "My proposal:\n```\n*** Begin Patch\n*** Delete File: a\n*** End Patch\n```",
        "<div><p>hi</p></div>",
        "<search><form>a</form></search> is the new element.",
        '{"name": "shell", "version": "1.0"}',
        "> " + "<function=a>" * 20_000,
    ],
    ids=lambda text: text[:40],
)
def test_an_answer_that_only_shows_such_things_is_an_answer(text):
    assert found(text) == []


def test_tags_repeated_from_a_result_are_no_call():
    assert found(f"The file has:\n{TAGS}", ToolResult("1", "read_file", TAGS)) == []


def test_a_model_that_only_ever_writes_broken_calls_does_not_succeed(turn_on, models):
    played = turn_on(models({"TASK": ["<tool_call>read it</tool_call>"]}))
    assert played.outcome.stop == "stuck" and "cannot be read" in played.requests[1].text
