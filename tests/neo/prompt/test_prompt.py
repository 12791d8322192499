import json
import re

import anyio
import pytest

from fixtures.model import call
from fixtures.neo import configure
from neta.base.errors import Refused
from neta.base.front_matter import front_matter
from neta.neo.assemble.conversation import open_conversation
from neta.neo.base.events import Notice
from neta.neo.base.messages import as_typed
from neta.neo.chat.loop import open_for_chat
from neta.neo.core.setup import Setup
from neta.neo.prompt.system import CORE

TOOL_NAMES = r"\b(\w+_files?|shell|web_\w+|browser|playwright_cli|gateway_route|workflow|agent)\b"


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding)


@pytest.fixture
def frame(inside, canned):
    configure(inside, canned())

    async def build(setup):
        async with (open_for_chat if setup.surface == "chat" else open_conversation)(setup) as conversation:
            return conversation.frame()[0]

    return lambda surface, **options: anyio.run(build, Setup(inside.repo, surface, **options))


def named(request):
    return set(re.findall(TOOL_NAMES, request.system[0].text))


def test_the_headless_prompt_names_neither_chat_tool_and_the_chat_prompt_names_both(frame):
    assert not named(frame("run")) & {"workflow", "agent"}
    assert named(frame("chat")) >= {"workflow", "agent"}


@pytest.mark.parametrize(("surface", "options"), [("run", {}), ("acp", {}), ("chat", {}), ("chat", {"agents": False})])
def test_every_tool_that_the_prompt_names_is_registered(frame, surface, options):
    request = frame(surface, **options)
    assert named(request) <= {tool.name for tool in request.tools}


def test_the_prompt_keeps_to_its_budgets(frame, turn):
    assert len(CORE) < 1000 and len(frame("chat").system[0].text) < 3000
    assert len(json.dumps(turn().requests[0].body)) < 5000


def test_instructions_go_from_the_user_to_the_nearest_folder(turn, inside):
    write(inside.home / ".neo/AGENTS.md", "rule one")
    write(inside.repo / "AGENTS.md", "rule two\r\n", "utf-16")
    write(inside.repo / "sub/AGENTS.md", "rule three")
    write(inside.root / "AGENTS.md", "rule above")
    write(inside.root / "lead.md", "rule four")
    setup = {"directory": inside.repo / "sub", "instructions_file": inside.root / "lead.md"}
    assert re.findall(r"rule (\w+)", turn(setup=setup).requests[0].system) == ["one", "two", "three", "four"]


def rules(text):
    return re.findall(r"rule (\w+)", text)


def test_claude_md_stands_in_for_agents_md_unless_other_agents_files_are_off(turn, inside):
    write(inside.home / ".claude/CLAUDE.md", "rule own")
    for name, word in {
        "AGENTS.md": "top",
        "CLAUDE.md": "copy",
        "CLAUDE.local.md": "local",
        "s/CLAUDE.md": "sub",
    }.items():
        write(inside.repo / name, f"rule {word}")
    setup = {"directory": inside.repo / "s"}
    assert rules(turn(setup=setup).requests[0].system) == ["own", "top", "local", "sub"]
    assert rules(turn(setup=setup, other_agents_files=False).requests[0].system) == ["top"]


def test_imports_come_once_and_not_from_code_or_from_outside_the_project(turn, inside):
    write(inside.home / ".neo/AGENTS.md", "@~/notes.md")
    write(inside.repo / "CLAUDE.md", "See @docs/a.md. Ask @ann, me@c.md, `@c.md`\n```\n@c.md\n```\n@../out.md @link.md")
    files = {"../out.md": "private", "docs/a.md": "a (@b.md) @../CLAUDE.md", "docs/b.md": "b @a.md", "c.md": "c"}
    for name, text in (files | {inside.home / "notes.md": "own"}).items():
        write(inside.repo / name, f"rule {text}")
    (inside.repo / "link.md").symlink_to("../out.md")
    played = turn()
    assert rules(played.requests[0].system) == ["own", "a", "b"] and "out.md" in played.watcher.of(Notice)[0].text


def test_a_chain_of_imports_has_a_limit(turn, inside):
    for number, name in enumerate(["AGENTS", *"1234567"]):
        write(inside.repo / f"{name}.md", f"rule {number} @{number + 1}.md")
    played = turn()
    assert rules(played.requests[0].system) == list("012345") and "6.md" in played.watcher.of(Notice)[0].text


@pytest.mark.parametrize(
    "step",
    [
        call("read_file", path="api/v1/a.py"),
        call("write_file", path="api/v1/new/b.py", content=""),
        call("shell", command="cd api/v1 && ls"),
    ],
)
def test_a_subfolders_instructions_come_once_when_the_model_works_there(turn, inside, step):
    for name, word in {"api/AGENTS.md": "api", "api/v1/CLAUDE.md": "v1", "web/AGENTS.md": "web"}.items():
        write(inside.repo / name, f"rule {word}")
    write(inside.repo / "api/v1/a.py", "")
    assert [rules(request.text) for request in turn(step, step).requests] == [[], ["api", "v1"], ["api", "v1"]]


def test_a_dependencys_instructions_never_come(turn, inside):
    write(inside.repo / "node_modules/x/AGENTS.md", "rule foreign")
    assert rules(turn(call("shell", command="ls node_modules/x")).requests[-1].text) == []


@pytest.mark.parametrize("holder", [".neo", ".claude", ".agents", "../home/.claude", "../home/.agents"])
def test_the_model_loads_a_skill_unless_it_is_kept_for_the_user(turn, inside, holder):
    assert "skill" not in turn().requests[0].tools
    write(inside.repo / holder / "skills/tidy/SKILL.md", "---\ndescription: Tidies\n---\nSweep.")
    write(inside.repo / holder / "skills/ship/SKILL.md", "---\ndisable-model-invocation: true\n---\nDeploy.")
    played = turn(call("skill", name="tidy"), call("Skill", skill="ship"))
    assert "Sweep." in played.results[0] and "Only the user" in played.results[1]
    assert "- tidy: Tidies" in played.requests[0].system and "Deploy" not in played.requests[-1].text


@pytest.mark.parametrize(
    ("body", "sent"),
    [
        ("Fix $ARGUMENTS.", 'Fix TASK "a $1 \\1".'),
        ("$2, $1, $3, $10", "a $1 \\1, TASK, $3, $10"),
        ("$0, $ARGUMENTS[1]", "TASK, a $1 \\1"),
        ("Status: !`touch ran`", "Run it to get its output"),
    ],
)
def test_a_saved_command_is_sent_with_its_arguments_in_place_of_a_built_in_phase(turn, inside, body, sent):
    write(inside.repo / ".claude/commands/git/review.md", f"---\r\ndescription: Mine\r\n---\r\n{body}", "utf-16")
    prompt = turn(prompt='/review TASK "a $1 \\1"').requests[0].turns[0][1]
    assert sent in prompt and as_typed(prompt) == '/review TASK "a $1 \\1"' and not (inside.repo / "ran").exists()


def test_a_saved_command_is_a_slash_command(talk, inside):
    write(inside.repo / ".agents/commands/fix.md", "Repair $1")
    write(inside.repo / ".agents/commands/web/fix.md", "Patch $1")
    talk("/fix 12", "/web-fix 13")
    assert talk.model.asked("Repair 12") and talk.model.asked("Patch 13")


def test_a_project_cannot_link_a_private_file_into_the_prompt(turn, inside):
    inside.sh("echo private-words > ../private; ln -s ../private AGENTS.md")
    played = turn()
    assert "private-words" not in played.requests[0].text and "AGENTS.md" in played.watcher.of(Notice)[0].text


@pytest.mark.parametrize(
    ("prompt", "expanded"), [("TASK $tidy.", True), ("/tidy TASK", True), ("TASK $tidyup a$tidy /tidy", False)]
)
def test_a_skills_body_is_sent_only_when_it_is_invoked(turn, inside, prompt, expanded):
    write(inside.home / ".neo/skills/tidy/SKILL.md", "---\ndescription: The user's\n---\nDust.")
    write(inside.repo / ".neo/skills/tidy/SKILL.md", "---\r\ndescription: The project's\r\n---\r\nSweep.", "utf-8-sig")
    request = turn(prompt=prompt).requests[0]
    assert "- tidy: The project's" in request.system and ("Sweep." in request.text) == expanded


def test_a_users_skill_folder_can_be_read_but_not_written(turn, inside):
    file = inside.home / ".neo/skills/tidy/SKILL.md"
    write(file, "Dust.")
    assert turn(call("read_file", path=str(file)), call("write_file", path=str(file), content="")).failed == [
        False,
        True,
    ]


@pytest.mark.parametrize("value", ["Tidy: up", '"Tidy: up"', ">-\n  Tidy:\n  up", "|\n  Tidy: up\n", "Tidy: up # why"])
def test_front_matter_is_read_as_people_write_it(value):
    header, body = front_matter(f"---\nname: a\ndescription: {value}\n# note\nother: 1\n---\nBody\n---\nMore")
    assert (header["description"], body) == ("Tidy: up", "Body\n---\nMore")


def test_phases_are_advertised_overridden_and_expanded_on_use(turn):
    phases = {"ship": {"description": "Release it", "prompt": "Tag and push."}, "plan": None}
    request = turn(prompt="/ship TASK", phases=phases).requests[0]
    assert re.findall(r"(?m)^- (plan|build|review|ship):", request.system) == ["build", "review", "ship"]
    assert "Tag and push." in request.turns[0][1] and "Tag and push." not in request.system


def test_a_profile_replaces_the_core_and_may_limit_the_tools(turn, inside):
    write(inside.home / ".neo/agents/critic.md", "The user's critic.")
    write(inside.repo / ".neo/agents/critic.md", "---\ntools:\n  - read_file\n  - search_*\n---\nYou criticise.")
    write(inside.repo / "AGENTS.md", "Use tabs.")
    played = turn(call("shell", command="touch a"), setup={"profile": "critic"})
    request = played.requests[0]
    assert (
        request.system.startswith("You criticise.")
        and "You are Neo" not in request.system
        and "Use tabs." in request.system
    )
    assert request.tools == ["read_file", "search_files"] and played.failed == [True]
    with pytest.raises(Refused, match="Did you mean 'critic'"):
        turn(setup={"profile": "critc"})


def test_a_project_imports_nothing_from_git_and_an_attached_file_invokes_no_skill(talk, inside):
    inside.sh("git config remote.origin.url ZZTOKEN; echo @.git/config > AGENTS.md; echo 'cd $deploy' > run.sh")
    inside.sh("mkdir -p .neo/skills/deploy; printf 'Ships it\\nZZSTEPS' > .neo/skills/deploy/SKILL.md")
    talk("explain @run.sh")
    text = talk.model.requests[-1].text
    assert "cd $deploy" in text and "ZZTOKEN" not in text and "ZZSTEPS" not in text


def test_a_stray_control_character_does_not_cost_the_instructions(turn, inside):
    (inside.repo / "AGENTS.md").write_text("Indent with\x07 three spaces. @~\0")
    assert "three spaces" in turn().requests[0].system
