"""Neo's adapters against a real Ollama with a real, tiny model. This proves the wire, not skill.

It is not part of the default suite. docs/neo/providers.md says how to run it.
"""

import json
import os
import shutil
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import anyio
import httpx
import pytest

from fixtures.neo import Recorder, configure
from fixtures.rig import until
from neta.neo.assemble.conversation import open_conversation
from neta.neo.base.events import Notice, Text, ToolFinished
from neta.neo.base.messages import Assistant, ToolResult, ToolUse, User
from neta.neo.core.setup import Setup

# Ollama also serves three of the other formats.
WIRES = pytest.mark.parametrize("provider", ["ollama", "custom-openai", "openai", "anthropic"])
TURNS = "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}%s<|im_end|>\n{{ end }}<|im_start|>assistant\n"
CALLS = (
    '{{ if .ToolCalls }}<tool_call>{{ range .ToolCalls }}{"name":"{{ .Function.Name }}",'
    '"arguments":{{ .Function.Arguments }}}{{ end }}</tool_call>{{ end }}'
)
# Ollama takes tools only for a template that mentions them. Listing them would just distract so small a model.
TEMPLATES = {"plain": TURNS % "", "tools": "{{ if .Tools }}{{ end }}" + TURNS % CALLS}


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    program, weights = shutil.which("ollama"), os.environ.get("NEO_REAL_MODEL")
    assert program and weights, "put ollama on PATH, and set NEO_REAL_MODEL to the model's folder or GGUF file"
    home = tmp_path_factory.mktemp("ollama")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    env = {"HOME": str(home), "PATH": os.environ["PATH"], "OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
    url = f"http://127.0.0.1:{port}"

    def answers():
        try:
            return httpx.get(url).is_success
        except httpx.TransportError:
            return False

    with (
        (home / "log").open("w") as log,
        subprocess.Popen([program, "serve"], env=env, stdout=log, stderr=log) as server,
    ):
        try:
            until(answers, "Ollama starting", 60)
            for name, template in TEMPLATES.items():
                lines = [f"FROM {Path(weights).resolve()}", f'TEMPLATE """{template}"""', "PARAMETER top_k 1"]
                (home / "Modelfile").write_text(
                    "\n".join([*lines, "PARAMETER stop <|im_end|>", "PARAMETER num_thread 1"])
                )
                done = subprocess.run([program, "create", name], env=env, cwd=home, capture_output=True, text=True)
                assert done.returncode == 0, done.stderr[-2000:]
            yield SimpleNamespace(url=url, requests=[])
        finally:
            server.terminate()


@pytest.fixture
def ask(turn_on, ollama):
    def run(prompt, **config):
        usual = {"model": "tools", "context_tokens": 4096, "max_output_tokens": 60, "permissions": "read-only"}
        return turn_on(ollama, prompt=prompt, **usual | config)

    return run


@WIRES
def test_a_reply_streams_with_its_usage(ask, provider):
    played = ask("What is the capital of France?", provider=provider)
    pieces = [event.text for event in played.watcher.of(Text)]
    usage = played.outcome.spent[0].usage
    assert "Paris" in played.outcome.text == "".join(pieces) and len(pieces) > 1
    assert usage.tokens > 200 and 0 < usage.output <= 60


@WIRES
def test_the_output_limit_and_a_stop_sequence_end_a_reply(ask, provider):
    assert ask("Tell me a long story.", provider=provider, max_output_tokens=3).outcome.stop == "max_tokens"
    outcome = ask("What is the capital of France?", provider=provider, stop_sequences=["Paris"]).outcome
    assert outcome.stop == "done" and "Paris" not in outcome.text


@WIRES
def test_an_unknown_model_is_named(ask, provider):
    outcome = ask("Hello", provider=provider, model="absent").outcome
    assert outcome.error.kind == "invalid_request" and "absent" in outcome.problem


@WIRES
def test_a_model_without_tools_falls_back_to_text(ask, provider):
    played = ask("What is the capital of France?", provider=provider, model="plain")
    assert "no native tools" in played.watcher.of(Notice)[0].text and played.outcome.text


@WIRES
def test_models_are_listed_and_a_native_call_makes_the_round_trip(inside, ollama, provider):
    """The model is too small to choose a tool, so its history shows it the same call several times."""
    configure(inside, ollama, provider, model="tools", context_tokens=4096, max_output_tokens=60, max_tool_rounds=1)
    prompt, watcher = "Read the README.", Recorder()

    async def converse():
        async with open_conversation(Setup(inside.repo)) as conversation:
            assert "tools:latest" in await conversation.client.models()
            for number in range(4):
                call = ToolUse(f"call_{number}", "read_file", {"path": "README.md"})
                for message in (
                    User(prompt),
                    Assistant("", [call]),
                    ToolResult(call.id, call.name, "hello"),
                    Assistant("Done."),
                ):
                    conversation.session.add(message)
            return await conversation.ask(prompt, watcher), conversation.session.messages

    outcome, messages = anyio.run(converse)
    assert [event.result.text for event in watcher.of(ToolFinished)] == ["hello"], json.dumps(outcome.text)
    assert messages[17].calls[0].arguments == {"path": "README.md"} and outcome.stop == "done"
