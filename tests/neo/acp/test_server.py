import json

import anyio
import pytest

from fixtures.model import call, refusal
from fixtures.neo import AcpClient, configure, mcp_server
from fixtures.rig import until

WRITE = call("write_file", path="a", content="x")
SLEEP = call("shell", command="sleep 4321; echo")


class Editor:
    def __init__(self):
        self.updates, self.asked = [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        from acp.schema import AllowedOutcome, RequestPermissionResponse

        self.asked.append(tool_call)
        chosen = next(option for option in options if option.kind == "allow_once")
        return RequestPermissionResponse(outcome=AllowedOutcome(outcome="selected", option_id=chosen.option_id))

    def kinds(self):
        return [update.session_update for update in self.updates]


@pytest.mark.anyio
async def test_the_official_sdk_drives_a_session_and_loads_it_again(world, models):
    import acp
    from acp.schema import ImageContentBlock, TextContentBlock

    def text(words):
        return TextContentBlock(type="text", text=words)

    model = models({"TASK": [WRITE, "written"], "SLOW": [SLEEP], "AGAIN": ["remembered"]})
    configure(world, model, "anthropic")
    editor, cwd = Editor(), str(world.repo)
    async with acp.spawn_agent_process(editor, world.which("neo"), "acp", env=world.env) as (agent, _):
        assert (await agent.initialize(protocol_version=1)).agent_capabilities.load_session
        opened = await agent.new_session(cwd=cwd, mcp_servers=[])
        session = opened.session_id
        assert [mode.id for mode in opened.modes.available_modes] == ["read-only", "ask", "auto"]
        changed = await agent.set_config_option(config_id="model", session_id=session, value="claude-haiku-4-5")
        assert "claude-haiku-4-5" in [option.current_value for option in changed.config_options]

        reply = await agent.prompt(
            session_id=session,
            prompt=[text("TASK"), ImageContentBlock(type="image", data="aGk=", mime_type="image/png")],
        )
        assert (reply.stop_reason, reply.usage.total_tokens, (world.repo / "a").read_text()) == ("end_turn", 2200, "x")
        assert editor.asked[0].content[0].new_text == "x" and "aGk=" in json.dumps(model.requests[0].body)
        assert editor.kinds() == [
            "usage_update",
            "tool_call",
            "tool_call_update",
            "agent_message_chunk",
            "usage_update",
        ]
        assert [editor.updates[n].cost.amount for n in (0, -1)] == pytest.approx([0.0015, 0.003])

        async def cancel():
            await anyio.to_thread.run_sync(until, lambda: world.running("sleep 4321"), "the command starting")
            await agent.cancel(session_id=session)

        await agent.set_session_mode(session_id=session, mode_id="auto")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(cancel)
            assert (await agent.prompt(session_id=session, prompt=[text("SLOW")])).stop_reason == "cancelled"
        assert not world.running("sleep 4321") and editor.updates[-1].status == "failed"

        await agent.close_session(session_id=session)
        assert [one.session_id for one in (await agent.list_sessions(cwd=cwd)).sessions] == [session]
        editor.updates.clear()
        await agent.load_session(cwd=cwd, session_id=session, mcp_servers=[])
        assert editor.kinds()[:4] == ["user_message_chunk", "tool_call", "tool_call_update", "agent_message_chunk"]
        await agent.resume_session(cwd=cwd, session_id=session)
        await agent.prompt(session_id=session, prompt=[text("AGAIN")])
        assert "TASK" in model.requests[-1].text


def test_failures_carry_their_kind_and_leave_the_session_usable(world, models):
    plays = {
        "KEY": [refusal(401, "bad key")],
        "LIMIT": [refusal(429, "spent", retry_after=9000)],
        "DOWN": [refusal(500, "down", retry_after=0)],
    }
    configure(world, models(plays))
    neo = AcpClient(world)
    session = neo.new()
    errors = [neo.prompt(session, word)()["error"] for word in plays]
    assert [(error["code"], error["data"]["errorKind"]) for error in errors] == [
        (-32000, "auth"),
        (-32603, "rate_limit"),
        (-32603, "server_error"),
    ]
    assert "resets at" in errors[1]["message"]
    mistakes = [
        neo.begin("session/resume", sessionId="absent", cwd=neo.cwd),
        neo.begin("session/set_mode", sessionId=session, modeId="yolo"),
        neo.begin("session/prompt", sessionId=session, prompt="text"),
        neo.begin("no/such"),
    ]
    assert [reply()["error"]["code"] for reply in mistakes] == [-32002, -32602, -32602, -32601]
    assert neo.ok("session/set_model", sessionId=session, modelId="other") == {} and neo.close() == 0


def test_with_no_provider_a_session_needs_authentication(world):
    error = AcpClient(world).begin("session/new", cwd=str(world.repo), mcpServers=[])()["error"]
    assert error["code"] == -32000 and "neo setup" in error["message"]


def test_steering_joins_the_running_turn(world, models):
    model = models({"TASK": [call("shell", command="touch begun; until [ -e go ]; do sleep 0.02; done"), "ok"]})
    configure(world, model)
    neo = AcpClient(world)
    session = neo.new()
    reply = neo.prompt(session, "TASK")
    until((world.repo / "begun").exists, "the command starting")
    assert neo.prompt(session, "meanwhile")()["error"]["code"] == -32602
    steered = neo.ok("_session/steering", sessionId=session, prompt=[{"type": "text", "text": "mind this"}])
    world.sh("touch go")
    assert neo.hello["_meta"]["steering"]["supported"] and steered == {"outcome": "injected"}
    assert reply()["result"]["stopReason"] == "end_turn"
    assert len(model.requests) == 2 and model.requests[1].turns[-1] == ("user", "mind this")


def test_a_cancel_reaches_a_host_call_a_question_and_a_prompt_just_sent(world, models):
    configure(world, models({"WAIT": [call("neta_hang")], "WRITE": [WRITE], "NEXT": ["went on"]}))
    neo = AcpClient(world)
    session = neo.new("ask", [mcp_server(world, "neta", "neta_") | {"env": [{"name": "A", "value": "b"}]}])
    log = world.root / "neta.log"

    reply = neo.prompt(session, "WAIT")
    until(lambda: "tools/call" in log.read_text(), "the call")
    neo.cancel(session)
    assert reply()["result"]["stopReason"] == "cancelled"
    until(lambda: "notifications/cancelled" in log.read_text(), "the server being told")
    called, cancelled = map(json.loads, log.read_text().splitlines()[-2:])
    assert cancelled["params"]["requestId"] == called["id"]

    reply = neo.prompt(session, "WRITE")
    neo.send(id=neo.requests.get(timeout=30)["id"], result={"outcome": {"outcome": "cancelled"}})
    assert reply()["result"]["stopReason"] == "cancelled" and not (world.repo / "a").exists()

    reply = neo.prompt(session, "WAIT")
    neo.cancel(session)
    following = neo.prompt(session, "NEXT")
    assert [one()["result"]["stopReason"] for one in (reply, following)] == ["cancelled", "end_turn"]


@pytest.mark.parametrize("ending", ["stdin", "signal"])
def test_ending_the_agent_ends_its_command_and_the_session_resumes(world, models, ending):
    model = models({"TASK": [SLEEP], "AGAIN": ["back"]})
    configure(world, model)
    neo = AcpClient(world)
    session = neo.new(servers=[mcp_server(world)])
    neo.prompt(session, "TASK")
    until(lambda: world.running("sleep 4321"), "the command starting")
    neo.process.stdin.close() if ending == "stdin" else neo.process.terminate()
    assert neo.process.wait(30) == 0 and not world.processes()
    assert world.run("neo", "run", "AGAIN", "--resume-session", session).stdout == "back\n"
    assert "Interrupted" in model.requests[-1].results[0]
