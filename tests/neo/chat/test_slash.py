import json
import os
from types import SimpleNamespace

import anyio
import pytest

from fixtures.model import call
from fixtures.neo import configure
from neta.neo.chat import words
from neta.neo.chat.completion import complete
from neta.neo.chat.slash import BUILT_IN
from neta.neo.shell import piped


def skill(world, name="tidy", body="Sweep the floor."):
    (world.repo / f".neo/skills/{name}").mkdir(parents=True)
    (world.repo / f".neo/skills/{name}/SKILL.md").write_text(f"---\ndescription: Tidies\n---\n{body}")


def test_help_lists_every_command_phase_and_skill(talk, world):
    skill(world)
    out = talk("/help", "/help /grep").out
    assert [name for name in (*BUILT_IN, "plan", "tidy") if f"/{name} " not in out] == [] and "--max N" in out


@pytest.mark.parametrize("rest", ["", 'nonsense "half', "\0 \x1b[2J ’ --max"])
def test_no_command_crashes_or_calls_the_model_whatever_follows_it(talk, rest):
    names = [name for name in BUILT_IN if name not in ("exit", "quit", "init")]
    said = talk(*(f"/{name} {rest}" for name in names), "!echo still here")
    assert said.out.endswith("still here\n") and "\x1b" not in said.out + said.err and not talk.model.requests


def test_a_mistyped_command_names_the_nearest_and_a_path_is_a_prompt(talk):
    said = talk("/modles", "/usr/bin/env is missing")
    assert "Did you mean /models?" in said.err and [r.turns[-1][1] for r in talk.model.requests] == [
        "/usr/bin/env is missing"
    ]


@pytest.mark.parametrize(
    ("typed", "parts"),
    [
        ('"two words" src', ["two words", "src"]),
        ("don't \\n", ["don't", "\\n"]),
        ("my\\ file “a b”", ["my file", "a b"]),
        ('print("x")', ['print("x")']),
    ],
)
def test_quotes_group_words_and_stray_ones_are_text(typed, parts):
    assert words.words(typed) == parts


def test_grep_takes_case_a_limit_and_a_path(talk, world):
    world.sh("mkdir src; printf 'Hello you\\nhello me\\nhello all\\n' > src/a.txt")
    assert talk("/grep --case-sensitive Hello").out == "src/a.txt:1: Hello you\n"
    assert talk('/grep "HELLO me" src').out == "src/a.txt:2: hello me\n"
    assert talk("/grep --max 2 hello src").out.count("src/a.txt") == 2
    assert "no path me" in talk("/grep hello me").err and "outside the workspace" in talk("/grep root ..").err


def test_a_bang_runs_a_command_that_the_model_never_sees(talk):
    said = talk("!echo $((6 * 7))", "/shell exit 3", "hello")
    assert "42" in said.out and "Exit code 3" in said.err and "6 * 7" not in talk.model.requests[0].text


def test_a_locked_session_writes_nothing_through_any_command(talk, world):
    lines = ["!touch a", "/terminal touch b", "/export c.md", "/memory add d", "/schedule add @daily e"]
    said = talk(*lines, "!cat README.md", f"/export {world.root}/out.md", setup={"read_only": True})
    assert said.err.count("--read-only") == len(lines) and world.sh("git status --short") == ""
    assert "hello" in said.out and (world.root / "out.md").exists()


def test_settings_reach_the_next_request_and_are_kept_only_when_saved(talk):
    talk("/models other", "/thinking high", "/stop add END\\n", "/stop add x", "/stop remove x", "one")
    body = talk.model.requests[-1].body
    assert (body["model"], body["reasoning_effort"], body["stop"]) == ("other", "high", ["END\n"])
    talk("two", "/models kept", "/config save", configured=False)
    talk("three", configured=False)
    assert [request.body["model"] for request in talk.model.requests] == ["other", "scripted", "kept"]


def test_config_shows_what_is_in_force_without_its_secrets(talk):
    gateway = {"bindings": [{"agent_id": "a", "channel": "c", "webhook": "http://127.0.0.1/hook-secret"}]}
    out = talk(
        "/permissions auto", "/config", "/provider", gateway=gateway, base_url="http://me:url-secret@127.0.0.1"
    ).out
    assert '"auto"' in out and "browser.default_timeout_ms" in out and "-secret" not in out and "dummy-key" not in out


def test_another_provider_inherits_no_address_and_a_failed_switch_changes_nothing(talk):
    assert talk("/provider anthropic").chat.conversation.config.base_url is None
    del os.environ["GEMINI_API_KEY"]
    said = talk("/provider gemini", "/provider anthropic", "/provider custom-openai", "hello")
    assert "GEMINI_API_KEY" in said.err and len(talk.model.requests) == 1


def test_setup_saves_a_provider_gateway(talk, world, models):
    gateway = models({})
    talk("/setup provider-gateway", f"{gateway.url}/v1", "hello", provider="anthropic")
    saved = json.loads((world.home / ".neo/config.json").read_text())
    assert saved == {"provider": "custom-openai", "base_url": f"{gateway.url}/v1", "model": "scripted"}
    assert len(gateway.requests) == 1 and not talk.model.requests


def test_login_takes_a_key_for_this_shell_and_stores_it_nowhere(talk, world):
    said = talk("/login custom-openai", "typed-key-123", "/login status", "hello")
    assert talk.model.requests[0].headers["authorization"] == "Bearer typed-key-123"
    assert "key given in this shell" in said.out and "typed-key" not in said.out
    assert world.run("grep", "-r", "typed-key", str(world.root)).stdout == ""


def test_login_ollama_checks_the_server_and_takes_a_model_from_it(talk, sites):
    ollama = sites({"/api/tags": json.dumps({"models": [{"name": "lfm", "model": "lfm"}]})})
    assert "ollama · lfm" in talk(f"/login ollama {ollama.url}").out
    assert talk(f"/login ollama {ollama.url}/absent").chat.conversation.config.provider == "custom-openai"


def test_a_session_is_left_listed_and_resumed_with_its_context(talk):
    first = talk("/plan remember the walrus").chat.conversation.session.id
    said = talk("second", "/session new", "third", "/session", f"/session resume {first[:-1]}", "fourth")
    assert "/plan remember the walrus" in said.out and "second" not in talk.model.asked("third")[0].text
    assert "walrus" in talk.model.requests[-1].text and "third" not in talk.model.requests[-1].text


def test_an_export_holds_the_whole_session_and_replaces_only_an_export(talk, world):
    (world.repo / "f.md").write_text("```\ncode\n```\n")
    talk.model.plays["TASK"] = [call("read_file", path="f.md"), "All read."]
    said = talk("/export docs/my log.md", "TASK", "/export docs/my log.md", "/export README.md")
    text = (world.repo / "docs/my log.md").read_text()
    assert "## You\n\nTASK" in text and "````\n```\ncode\n```\n````" in text and text.endswith("All read.\n")
    assert "left alone" in said.err and (world.repo / "README.md").read_text() == "hello\n"


def test_an_active_skill_is_in_every_prompt_until_it_is_turned_off(talk, world):
    skill(world)
    said = talk("one", "/skills tidy", "/skills", "two", "/skills tidy off", "three", "/skills tidi")
    assert ["Sweep the floor." in request.system for request in talk.model.requests] == [False, True, False]
    assert "☒ tidy" in said.out and "Did you mean 'tidy'?" in said.err


def test_the_checklist_is_a_tool_of_the_chat(talk):
    talk.model.plays["TASK"] = [call("workflow", steps=[{"text": "Read", "status": "done"}, {"text": "Mend"}]), "ok"]
    talk("TASK")
    assert talk.model.requests[-1].results == ["☒ Read\n☐ Mend"] and "# Checklist" in talk.model.requests[0].system


def test_completion_offers_commands_their_choices_skills_and_paths(talk, world):
    skill(world)
    world.sh("mkdir 'my docs'; touch 'my docs/plan.md' .hidden")
    chat = talk().chat

    def offered(text):
        return [offer for offer, _ in complete(chat, text)[1]]

    assert offered("/ti") == ["/tidy"] and offered("use $t") == ["$tidy"] and offered("/vault un") == ["unlock"]
    assert offered("read ") == ["README.md", "my\\ docs/"] and offered("/vault unlock ") == []
    assert offered("/attach file my\\ docs/p") == ["my\\ docs/plan.md"]


def test_a_piped_shell_fails_when_a_turn_did_and_the_full_screen_needs_a_terminal(world, models):
    configure(world, models({"EMPTY": [""]}))
    assert world.run("neo", stdin="\ufeffEMPTY\r\n/exit\r\nnever\r\n").returncode == 1
    assert "needs a terminal" in world.run("neo", "--tui").stderr


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_a_script_is_read_in_any_encoding(monkeypatch, encoding):
    data = "/help\r\nGröße\r\n".encode(encoding)
    chunks = iter([data[:11], data[11:], b""])
    fake = SimpleNamespace(read=lambda *_: next(chunks))
    monkeypatch.setattr(piped, "os", fake)
    monkeypatch.setattr(anyio, "wait_readable", lambda _: anyio.sleep(0))
    screen = piped.Piped()
    assert [anyio.run(screen.line) for _ in range(3)] == ["/help", "Größe", None]


def test_a_prompt_that_is_refused_counts_as_a_failure(talk):
    assert talk("word " * 2000, context_tokens=1000).chat.failed and not talk.model.requests


@pytest.mark.parametrize("how", [{"setup": {"read_only": True}}, {"permissions": "read-only"}])
def test_a_read_only_shell_answers_although_the_config_asks_for_the_loop(talk, how):
    assert talk("hello", ralph=True, **how).out == "ok\n"


def test_the_gateways_token_is_kept_from_the_models_commands(talk):
    os.environ["NEO_GATEWAY_TOKEN"] = "made-up-gateway-token"
    talk.model.plays["TASK"] = [call("shell", command="env"), "ok"]
    talk("TASK", permissions="auto", share_keys=True)
    assert "HOME=" in talk.model.requests[-1].text and "made-up" not in talk.model.requests[-1].text
