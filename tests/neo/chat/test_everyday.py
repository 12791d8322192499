"""The commands and flags that people bring from other agents."""

import json

from fixtures.model import call
from fixtures.neo import configure, mcp_server


def test_clear_starts_afresh_and_resume_goes_back_with_the_sessions_model(talk):
    first = talk("ONE", "/model large").chat.conversation.session.id
    said = talk("TWO", "/clear", "THREE", f"/resume {first}", "FOUR", "/resume")
    assert [(request.body["model"], request.turns[0][1]) for request in talk.model.requests] == [
        *(("scripted", "ONE"), ("scripted", "TWO")),
        *(("scripted", "THREE"), ("large", "ONE")),
    ]
    assert "goes back to the one before" in said.out and f"★ {first}" in said.out


def test_a_flag_outweighs_the_sessions_model(talk):
    first = talk("/model large", "ONE").chat.conversation.session.id
    talk("TWO", setup={"resume": first, "overrides": {"model": "small"}})
    assert talk.model.requests[-1].body["model"] == "small"


def test_a_session_whose_provider_is_gone_says_so_and_goes_on(talk):
    first = talk("ONE").chat.conversation.session.id
    said = talk("TWO", setup={"resume": first}, provider="openrouter", model="other")
    assert "used scripted at custom-openai" in said.err and talk.model.requests[-1].body["model"] == "other"


def test_cost_adds_up_by_model_and_never_invents_a_price(talk):
    out = talk("/cost", "ONE", "TWO", "/model large", "THREE", "/cost").out
    assert "nothing yet" in out and "2 requests · tokens: 2,000 in, 200 out · price unknown" in out
    assert "3 requests · tokens: 3,000 in, 300 out" in out and "$" not in out


def test_init_asks_for_an_agents_md_which_the_next_turn_follows(talk):
    talk.model.plays["Write AGENTS.md"] = [call("write_file", path="AGENTS.md", content="Use tabs."), "written"]
    talk("/init in German", "NEXT", permissions="auto")
    assert talk.model.requests[0].turns[0][1].endswith("in German") and "Use tabs." in talk.model.requests[-1].system
    assert "read-only" in talk("/init", permissions="read-only").err


def test_mcp_names_the_live_the_dead_and_the_untrusted_servers(talk, world):
    (world.repo / ".mcp.json").write_text(json.dumps({"mcpServers": {"theirs": {"command": "true"}}}))
    servers = [mcp_server(world), {"name": "gone", "command": "absent-program", "args": ["--token=secret"]}]
    said = talk("/mcp", "/mcp toy", "/mcp tyo", mcp_servers=servers)
    assert "connected over stdio" in said.out and "'gone' could not start" in said.out and "mcp__toy__" in said.out
    assert said.err.count("neo trust") == 2 and "Did you mean 'toy'" in said.err and "secret" not in said.out


def test_continue_takes_the_persons_latest_session_in_this_folder(world, models):
    configure(world, model := models({}))
    assert "no session of yours" in world.run("neo", "-c").stderr
    world.sh("mkdir sub; neo run OLD; neo run TOP --model large; cd sub; neo run SUB; NETA_SOCKET=x neo run WORKER")
    world.sh("neo -c AGAIN < /dev/null; cd sub; neo run --continue MORE")
    again, more = model.requests[-2:]
    assert (again.turns[0][1], again.body["model"], more.turns[0][1]) == ("TOP", "large", "SUB")


def test_what_is_piped_to_a_prompt_is_its_material_and_never_a_command(world, models):
    configure(world, model := models({}))
    done = world.run("neo", "test", "this", stdin="!touch made\n@README.md\n")
    assert done.stdout == "ok\n" and not (world.repo / "made").exists() and len(model.requests) == 1
    assert model.requests[0].turns == [("user", 'test this\n\n<file path="stdin">\n!touch made\n@README.md\n</file>')]
    assert json.loads(world.sh("neo sessions --json"))["sessions"][0]["title"].startswith("test this")
