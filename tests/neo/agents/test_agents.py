import json
import subprocess
from pathlib import Path

import pytest

from fixtures.model import call, refusal
from fixtures.needs import skip
from fixtures.neo import KEY, configure
from fixtures.rig import until

pytestmark = pytest.mark.slow


def shell(command, said="done"):
    return [call("shell", command=command), said]


def chat(world, *lines, flags=()):
    done = world.run("neo", *flags, stdin="".join(f"{line}\n" for line in lines), seconds=120)
    assert "Traceback" not in done.stdout + done.stderr, done.stderr
    return done.stdout + done.stderr


def record(world, name="a1"):
    return json.loads((world.repo / f".git/neo/agents/{name}/agent.json").read_text())


def folder(world, name="a1"):
    return Path(record(world, name)["worktree"]["folder"])


def test_an_agent_works_apart_and_its_work_stays_until_it_is_merged(world, models):
    work = "echo one > committed; git add .; git commit -qm 'Add one'; echo two > left"
    configure(world, models({"JOB": shell(work, "REPORT")}))
    world.sh("echo mine >> README.md")
    said = chat(world, "/agents spawn JOB, with 'quotes' and $(words)")
    assert "without the 1 uncommitted file" in said and "Agent a1: done. REPORT" in said
    assert world.sh("git status --porcelain") == " M README.md\n"
    said = chat(world, "/agents list", "/agents read a1", "/agents diff a1", "/agents remove a1")
    assert all(
        part in said
        for part in ("'quotes' and $(words)", "Add one", "uncommitted changes: 1 files (left)", "REPORT", "+two")
    )
    assert "deletes no unmerged work" in said and (folder(world) / "left").exists()
    world.sh("touch newer; git add newer; git commit -qm newer")
    said = chat(world, "/agents merge a1", "/agents remove a1", "/agents")
    assert "Merged 2 commits" in said and "no agents here" in said
    assert world.sh("cat committed left README.md; git branch") == "one\ntwo\nhello\nmine\n* main\n"


def test_an_agent_has_the_live_config_and_the_uncommitted_skills_and_memory(world, models):
    model = models({"JOB": [call("read_file", path=str(world.repo / ".neo/skills/sweep/more.txt")), "ok"]})
    configure(world, model, provider="openai", wire="chat")
    world.sh("mkdir -p .neo/skills/sweep; echo '- NOTE' > .neo/memory.md; echo RULE > AGENTS.md")
    world.sh("cd .neo/skills/sweep; printf 'Sweeps\nBODY' > SKILL.md; echo MORE > more.txt")
    chat(world, "/agents spawn JOB $sweep", flags=("--model", "chosen"))
    request = model.requests[-1]
    assert [request.text.count(word) for word in ("NOTE", "RULE", "BODY", "MORE")] == [1] * 4
    assert request.body["model"] == "chosen" and KEY in request.headers["authorization"]
    assert "agent" not in request.tools and not world.sh(f"git -C {folder(world)} status --porcelain")


def test_the_model_runs_two_agents_side_by_side_and_a_conflict_loses_nothing(world, models):
    def meet(name, other):
        return shell(f"touch ~/.neo/{name}; until test -e ~/.neo/{other}; do sleep 0.05; done; echo {name} > README.md")

    def each(action):
        return [call("agent", action=action, name=name) for name in ("left", "right")]

    spawns = [call("agent", action="spawn", name=name, task=name.upper()) for name in ("left", "right")]
    steps = [spawns, each("wait"), each("merge"), "led"]
    model = models({"LEAD": steps, "LEFT": meet("left", "right"), "RIGHT": meet("right", "left")})
    configure(world, model, autonomous=True)
    chat(world, "LEAD")
    results = model.asked("LEAD")[-1].results
    assert "Merged 1 commit" in results[4] and "conflicts with newer commits in README.md" in results[5]
    assert world.sh("cat README.md; git status --porcelain; git show neo/right:README.md") == "left\nright\n"


def test_the_model_needs_approval_to_spawn_and_has_no_such_tool_under_neta(world, models):
    configure(world, model := models({"LEAD": [call("agent", action="spawn", task="JOB"), "ok"]}))
    chat(world, "LEAD")
    assert "needs approval" in model.requests[-1].results[0]
    assert "are off" in chat(world, "/agents spawn JOB", "HELLO", flags=("--no-agents", "--yes"))
    assert "agent" not in model.requests[-1].tools and world.sh("git branch") == "* main\n"


@pytest.mark.parametrize(("how", "state"), [("stop", "stopped"), ("kill", "interrupted")])
def test_an_agents_whole_tree_ends_and_it_can_go_on_later(world, models, how, state):
    model = models({"JOB": shell("touch half; (set -m; sleep 619 &); sleep 620"), "MORE": shell("cp half whole")})
    configure(world, model, max_agents=1)
    owner = subprocess.Popen([world.which("neo")], env=world.env, cwd=world.repo, stdin=subprocess.PIPE)
    owner.stdin.write(b"/agents spawn JOB\n")
    owner.stdin.close()
    until(lambda: world.running("sleep 619") and world.running("sleep 620"), "the agent's commands", 60)
    if how == "stop":
        said = chat(world, "/agents spawn JOB", "/agents merge a1", "/agents read a1", "/agents stop a1")
        assert all(part in said for part in ("max_agents", "still running", "→ shell touch half", "Stopped a1"))
        assert not world.running("sleep 6")
    else:
        owner.kill()
    owner.wait(30)
    until(lambda: not world.processes(), "every process ending", 30)
    assert f"a1  {state}" in chat(world, "/agents list", "/agents send a1 MORE")
    assert (folder(world) / "whole").exists() and "JOB" in model.requests[-1].text and record(world)["state"] == "done"


def test_a_vanished_worktree_leads_nothing_to_the_repository_around_it(world, models):
    world.sh("cd ~ && git init -q && git commit -q --allow-empty -m home")
    configure(world, models({"JOB": shell("rm .git; touch stray; git add -A; git commit -m stray")}))
    verbs = ("wait a1", "diff a1", "merge a1", "send a1 JOB", "remove a1")
    said = chat(world, "/agents spawn JOB", *(f"/agents {verb}" for verb in verbs))
    assert said.count("Whatever it committed is on the branch") == len(verbs) and (folder(world) / "stray").exists()
    assert world.sh("git -C ~ log --format=%s; git -C ~ ls-files; git log --format=%s") == "home\nfirst\n"
    world.sh(f"rm -r {folder(world)}")
    assert "Forgot a1" in chat(world, "/agents remove a1") and "neo/a1" in world.sh("git branch")


def test_an_agents_shell_cannot_change_the_users_checkout(world, models):
    configure(world, model := models({"JOB": shell(f"echo theirs > {world.repo}/README.md")}))
    chat(world, "/agents spawn JOB")
    if record(world)["sandbox"] == "none":
        skip("this machine has no sandbox")
    assert "Exit code" in model.requests[-1].results[0] and world.sh("cat README.md") == "hello\n"


def test_mistakes_and_failures_name_their_cause(world, models):
    configure(world, models({"JOB": [refusal(400, "no good")]}))
    world.sh("git branch neo/a1")
    causes = {
        "spawn": "needs a task",
        "spawn --name ../x JOB": "cannot name an agent",
        "spawn --name a1 JOB": "branch neo/a1 already exists",
        "spawn JOB": "Agent a2: failed",
        "spawn --name A2 JOB": "already an agent named",
        "read ../a2": "Unknown agent",
        "read": "needs an agent's name",
        "spwan": "Did you mean 'spawn'",
    }
    said = chat(world, *(f"/agents {line}" for line in causes))
    assert all(cause in said for cause in causes.values()) and "no good" in said, said
    world.sh("rm -rf .git")
    assert "not in a git repository" in chat(world, "/agents spawn JOB")
