"""Our ACP client against an agent built on the official SDK."""

import sys

AGENT = """
import asyncio
import acp
from acp import schema

def said(text):
    content = schema.TextContentBlock(type="text", text=text)
    return schema.AgentMessageChunk(session_update="agent_message_chunk", content=content)

class Agent:
    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        capabilities = schema.AgentCapabilities(load_session=True)
        return acp.InitializeResponse(protocol_version=1, agent_capabilities=capabilities)

    async def new_session(self, cwd, mcp_servers, **_):
        self.server = mcp_servers[0].name
        return acp.NewSessionResponse(session_id="official-1")

    async def load_session(self, cwd, session_id, mcp_servers, **_):
        self.server = "reloaded"
        await self.client.session_update(session_id, said("old words"))
        return acp.LoadSessionResponse()

    async def prompt(self, session_id, prompt, **_):
        options = [schema.PermissionOption(option_id=k, name=k, kind=k) for k in ("allow_once", "reject_once")]
        call = schema.ToolCallUpdate(tool_call_id="1", kind="edit", title="Edit")
        answer = await self.client.request_permission(session_id=session_id, tool_call=call, options=options)
        for word in (self.server, answer.outcome.option_id, *map(str, range(200))):
            await self.client.session_update(session_id, said(word + " "))
        return acp.PromptResponse(stop_reason="end_turn")

    async def cancel(self, session_id, **_):
        pass

asyncio.run(acp.run_agent(Agent()))
"""


def test_it_opens_prompts_answers_and_reloads_in_order(world):
    world.settings["backends"]["scripted"] = {"command": sys.executable, "args": ["-c", AGENT]}
    world.save_settings()
    leader = world.lead()
    assert "ro1 done" in leader.wait(*leader.delegate({}).ids).text
    numbers = " ".join(map(str, range(200)))
    assert world.workers()["ro1"]["result"] == f"neta reject_once {numbers}"
    leader.ok("neta_send", workerId="ro1", message="again")
    leader.wait("ro1")
    assert world.workers()["ro1"]["result"] == f"reloaded reject_once {numbers}"
