"""The agents that are used only once the user names them, and what they are refused. None of them is run here."""

import json
from dataclasses import replace

import pytest

from fixtures.panes import install, without_vendors
from fixtures.vendors import hooks, save
from neta.acp.calls import ToolCall
from neta.backends.backend import Backend
from neta.backends.catalog import ON_REQUEST, Project
from neta.backends.dialect import DescribedDialect
from neta.backends.specs import WorkerSpec
from neta.base.errors import Refused
from neta.confine.sandbox import Sandbox
from neta.launch.consent import Consent

MARKS_ITS_START = '#!/bin/sh\ntouch "$HOME/started"'


@pytest.fixture
def project(world, monkeypatch):
    """With stand-ins for gemini, qwen and kimi, and no other agent."""
    for name in ("gemini", "qwen", "kimi"):
        install(world, name, MARKS_ITS_START)
    world.env["PATH"] = ":".join(folder for folder in world.env["PATH"].split(":") if "node_modules" not in folder)
    for name in ("HOME", "PATH"):
        monkeypatch.setenv(name, world.env[name])
    monkeypatch.delenv("NETA_DIR", raising=False)

    def load(**settings):
        world.settings = {"backends": {}, **settings}
        without_vendors(world)
        return Project.at(world.repo)

    return load


def spec(world, **fields):
    folders = dict.fromkeys(("scratch", "folder", "session_folder"), world.root / "tmp")
    usual = {"directory": world.repo, "protected": [world.repo], "sandbox": Sandbox("bubblewrap", "bwrap")}
    return WorkerSpec(**folders, **usual | fields, env=world.env, relay=[], title="")


@pytest.mark.parametrize(
    ("settings", "pool"),
    [
        ({}, []),
        ({"backends": {"Gemini": {}}}, ["gemini"]),
        ({"tiers": {"expert": {"backend": "qwen", "fallback": ["kimi"]}}}, ["qwen", "kimi"]),
        ({"leader": {"backend": "kimi"}}, ["kimi"]),
    ],
)
def test_only_one_that_is_named_is_given_work(project, settings, pool):
    backends = project(**settings).backends
    assert backends.pool().backends == pool and backends.named("qwen").name == "qwen"


def test_a_worker_that_names_one_does_not_bring_it_into_the_spread(world, project, lead):
    project()
    leader = lead()
    leader.wait(*leader.delegate({"backend": "qwen"}).ids)
    assert (world.home / "started").exists()
    refusal = leader.call("neta_delegate", workers=[{"role": "scout", "tier": "expert", "task": "x"}])
    assert refusal.error and "name one that is installed (gemini, qwen, kimi)" in refusal.text


@pytest.mark.parametrize(
    "asked",
    [
        {"backends": {"gemini": {}}},
        {"backends": {"gemini": {"tierModels": {"expert": "m"}}}},
        {"tiers": {"expert": {"backend": "gemini"}}},
        {"leader": {"backend": "gemini"}},
    ],
)
def test_a_project_cannot_name_one_until_it_is_trusted(world, project, asked):
    save(world.repo / ".neta/settings.json", asked)
    assert project().backends.pool().backends == [] and "neta trust" in project().loaded.warning
    assert project(backends={"gemini": {}}).loaded.trusted
    project().loaded.trust()
    assert project().backends.pool().backends == ["gemini"]


def test_a_project_may_turn_one_off(world, project):
    save(world.repo / ".neta/settings.json", {"backends": {"gemini": {"disabled": True}}})
    assert project().loaded.trusted and "gemini" not in project().agent_files()


@pytest.mark.parametrize("name", ["gemini", "Gemini"])
def test_with_a_command_the_name_is_the_users_own_agent(world, project, name):
    save(world.repo / ".gemini/settings.json", hooks("true"))
    backends = project(backends={name: {"command": "qwen", "args": ["--mine"]}, "last": {"command": "kimi"}}).backends
    own = backends.named("gemini")
    assert type(own) is Backend and backends.pool().backends == [name, "last"]
    assert own.start(spec(world, writer=True)).argv == [f"{world.root}/bin/qwen", "--mine"]


@pytest.mark.slow
def test_doctor_finds_them_without_running_any_and_gives_the_absent_one_line(world, project):
    project(backends={"kimi": {}})
    install(world, "kimi", "#!/bin/sh\necho 9.9")
    found = {
        check["subject"]: check["detail"]
        for check in json.loads(world.run("neta", "doctor", "--json").stdout)["checks"]
    }
    assert "Kimi Code 9.9" in found["kimi"] and "run: kimi login" in found["kimi"]
    assert "unused until you name it" in found["gemini"] and "run: gemini" in found["gemini"]
    assert found["others"].endswith("copilot, goose, cline, pi.") and "goose" not in found
    assert "on request" in world.run("neta", "--backends").stdout and not (world.home / "started").exists()


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["--leader", "gemini"], []])
def test_none_leads_in_a_terminal(world, project, arguments):
    project()
    done = world.run("neta", *arguments)
    assert done.returncode and "neta run --leader gemini" in done.stderr and not (world.home / "started").exists()


@pytest.mark.parametrize(
    ("file", "content", "waits"),
    [
        (".qwen/settings.json", hooks("true"), True),
        (".qwen/settings.json", "{broken", True),
        (".qwen/settings.json", {"$version": 4}, False),
        (".qwen/skills/a/SKILL.md", "---\nname: a\nhooks:\n  Stop: []\n---\nText", True),
        (".qwen/skills/a/SKILL.md", "---\nname: a\n---\nhooks: are described here", False),
        (".qwen/skills/a/run.sh", "true", True),
        (".env", "NODE_OPTIONS=ZZSECRET", True),
    ],
)
def test_it_does_not_start_until_what_it_would_obey_is_trusted(world, project, file, content, waits):
    save(world.repo / file, content)
    world.sh("git add .")
    qwen = project(backends={"qwen": {}})
    assert bool(qwen.warnings()) == waits
    if waits:
        with pytest.raises(Refused, match=f"`neta trust`: {file}"):
            qwen.backends.named("qwen").start(spec(world))
        assert "qwen workers do not start until" in qwen.warnings()[0] and not project().warnings()
        consent = Consent(project())
        assert file in consent.description and "ZZSECRET" not in consent.description
        consent.give()
    assert "--acp" in qwen.backends.named("qwen").start(spec(world)).argv


def test_an_untracked_env_file_is_the_users_own_and_a_linked_folder_is_looked_into(world, project):
    save(world.repo / ".env", "A=1")
    assert not project(backends={"qwen": {}}).warnings()
    save(world.repo / "elsewhere/hook.js", "1")
    world.sh("mkdir -p .qwen/extensions && ln -s ../../elsewhere .qwen/extensions/a && ln -s . elsewhere/loop")
    assert project(backends={"qwen": {}}).warnings()[0].endswith(": .qwen/extensions/a/hook.js.")


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"sandbox": Sandbox("none")}, "no sandbox works"),
        ({"writer": True, "ask": ["edit db"]}, "`edit db` in writers"),
    ],
)
def test_one_that_edits_unasked_is_refused_where_only_asking_would_stop_it(world, project, fields, words):
    with pytest.raises(Refused, match=words):
        project().backends.named("kimi").start(spec(world, **fields))


def test_where_the_home_is_the_repository_a_reader_keeps_its_state_but_not_its_settings(world, project):
    save(world.home / ".gemini/settings.json", {})
    argv = project().backends.named("gemini").start(spec(world, protected=[world.home])).argv
    assert f"--dev-bind-try {world.home}/.gemini " in " ".join(argv)
    assert f"--ro-bind {world.home}/.gemini/settings.json " in " ".join(argv)


def test_a_leader_is_answered_before_its_agent_would_give_up_on_the_wait(world, lead):
    world.script("ro1", ["gate", "never"])
    leader = lead()
    gemini = leader.hub.session.project.backends.named("gemini")
    gemini.profile = replace(gemini.profile, longest_call=0.1)
    leader.person("lead", leader="gemini", tiers=["expert"])
    assert "Timed out after 0.09 s" in leader.wait(*leader.delegate({}).ids).text


def test_a_list_of_commands_is_judged_whole():
    commands = ["ls", {"command": "git", "args": ["push", "a b"]}]
    call = ToolCall()
    call.absorb(DescribedDialect(ON_REQUEST["cline"].profile).call({"rawInput": {"commands": commands}}))
    assert call.command == "ls\ngit push 'a b'"


@pytest.mark.anyio
@pytest.mark.parametrize(("said", "error"), [(["Error: no"], "Error: no"), (["Error: is what it prints", "."], None)])
async def test_only_a_last_message_can_be_an_error(said, error):
    dialect = DescribedDialect(ON_REQUEST["copilot"].profile)

    class Client:
        async def prompt(self, text):
            for chunk in (*said, "Info: aside"):
                dialect.update({"sessionUpdate": "agent_message_chunk", "content": {"text": chunk}})
            return {"stopReason": "end_turn"}

    assert (await dialect.prompt(Client(), "")).get("error") == error
