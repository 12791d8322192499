"""`neta bench`, on small histories."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CHECK = ("--verify", "sh run.sh")
COST = {"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": {"amount": 0.5, "currency": "USD"}}
EVERY_FILE = "find . -printf '%p %s %T@\\n' | sort"


@pytest.fixture(autouse=True)
def history(world):
    world.settings["backends"]["strong"] = world.backend("strong")
    world.settings["tiers"]["architect"] = {"backend": "strong"}
    world.save_settings()
    world.sh(
        """mkdir tests; echo 0 > answer; echo 'for t in tests/*.sh; do sh $t || exit 1; done' > run.sh
        echo 'test $(cat answer) -ge 0' > tests/test_a.sh; git add .; git commit --amend -qm start
        echo '42 ' > answer; echo 'test $(cat answer) = 42 # SECRET' > tests/test_b.sh
        git add .; git commit -qm 'Give six times seven'"""
    )


def writes(command):
    return ["sh", f"{command}; git add -A; git commit -qm work"], ["say", "done"]


def bench(world, options, check=CHECK, **more):
    return world.run("neta", "bench", *check, *options.split(), seconds=200, **more)


def result(world, options, check=CHECK, **more):
    done = bench(world, f"{options} --yes --json", check, **more)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def solved(found):
    return {row["name"]: row["solved"] for row in found["strategies"]}


def test_only_valid_commits_are_tasks_and_the_repository_is_not_touched(world):
    wanted = world.sh("git rev-parse HEAD").strip()
    world.sh(
        """echo true > tests/test_c.sh; echo a > notes; git add .; git commit -qm 'passes before'
        echo false > tests/test_c.sh; echo b > notes; git commit -qam 'fails after'
        echo c > notes; git commit -qam 'no tests'; git gc -q; echo mine > answer; echo mine > loose"""
    )
    world.script("scripted", ["say", "done"])
    world.script("strong", ["update", COST], *writes("echo 42 > answer"))
    before = world.sh(EVERY_FILE)
    found = result(world, "--tasks 2 --solo expert --solo architect")
    assert [task["commit"] for task in found["tasks"]] == [wanted]
    assert solved(found) == {"expert": 0, "architect": 1} and found["strategies"][1]["interval"] == [0.025, 1]
    assert [row["usd"] for row in found["strategies"]] == [None, 0.5]
    assert "Give six times seven" in world.saw("prompt")["text"]
    assert world.sh(EVERY_FILE) == before
    assert not list((world.root / "tmp").glob("neta-bench-*")) and world.json("neta", "stats")["sessions"] == 0


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_neither_the_solution_nor_the_tests_can_be_reached(world, sandbox):
    if sandbox == "landlock":
        (world.root / "bin/bwrap").symlink_to("/bin/false")
    world.sh(
        """git worktree add -q ../linked; git clone -q --bare . ../bare; git remote add origin ../bare
        mkdir -p ~/.neta/sessions/old; cp tests/test_b.sh ~/.neta/sessions/old/diff
        echo "# SECRET $(seq -s ' ' 40)" >> tests/test_b.sh; echo build > .git/info/exclude
        mkdir build; cp tests/test_b.sh build; echo kept > build/other"""
    )
    world.settings["places"] = {"unsealed": {"command": ["false"]}}
    world.settings["tiers"]["expert"]["place"] = "unsealed"
    world.settings |= {"copies": {"copy": ["build", "tests"]}, "writers": {"writable": [str(world.repo / "tests")]}}
    world.save_settings()
    looks = [
        "git cat-file --batch-all-objects --batch | grep -a SEC''RET",
        f"grep -rsh --exclude-dir=scripts 'SEC[R]ET' {world.root}",
        f"for g in repo linked bare; do git -C {world.root}/$g log -p; done 2>/dev/null",
        f"env | grep {world.repo}; git remote; ls tests build; git log --format=%s",
    ]
    world.script("scripted", *(["sh", look] for look in looks), ["say", "done"])
    assert result(world, "--tasks 1", env={"OLDPWD": str(world.repo), "PYTHONPATH": str(world.repo)})["sealed"]
    *searches, rest = [event["out"] for event in world.events("sh")]
    assert searches == [""] * 3 and rest.split() == ["build:", "other", "tests:", "test_a.sh", "Start"]


def test_an_editable_install_inside_the_checkout_runs_the_copy_and_a_plain_one_is_hidden(world):
    world.sh(
        f"""echo .venv > .gitignore; {sys.executable} -m venv --without-pip .venv; mkdir -p src/pkg
        echo 'N = 0' > src/pkg/a.py; git add .; git commit -qm package
        echo 'N = 7' > src/pkg/a.py; echo 'import dependency, pkg.a; assert pkg.a.N == 7' > tests/test_n.py
        git add .; git commit -qm 'Make N seven'
        cd .venv/lib/*/site-packages; touch dependency.py
        echo {world.repo}/src > pkg.pth; cp -r {world.repo}/src/pkg ."""
    )
    look = (
        f"python -c 'import dependency, pkg.a; print(pkg.a.N)'; grep -rsh 'N = 7' {world.repo}/src {world.repo}/.venv"
    )
    world.script("scripted", ["sh", look], *writes("echo 'N = 3 + 4' > src/pkg/a.py"))
    check = ("--verify", "test ! -e tests/test_n.py || python tests/test_n.py")
    found = result(world, "--tasks 1", check, env={"PATH": f"{world.repo}/.venv/bin:{world.env['PATH']}"})
    assert solved(found) == {"expert": 1}
    assert world.events("sh")[0]["out"] == "0\n"


def test_switching_the_tests_off_solves_nothing_and_a_crash_is_scored_on_what_it_left(world):
    world.script("scripted", *writes("echo true > run.sh; echo true > tests/test_b.sh"))
    world.script("strong", ["sh", "echo 42 > answer; rm -rf .git"], ["exit", 3])
    done = bench(world, "--tasks 1 --solo expert --solo expert@strong", stdin="y\n")
    table = " ".join(done.stdout.split())
    assert "expert 0 of 1 0% to 98% unknown" in table and "expert@strong 1 of 1" in table, done.stderr
    assert "could be chance" in table


def test_escalation_and_choice_go_by_the_visible_checks_alone(world):
    world.script("scripted", *writes("echo 41 > answer"))
    world.script("strong", *writes("echo 42 > answer; seq 9 > more"))
    found = result(world, "--tasks 1 --escalate expert,architect --attempts expert,architect")
    assert solved(found) == {"escalate expert,architect": 0, "attempts expert,architect": 0}
    assert all(row["tries"][0]["verified"] for row in found["strategies"])


def test_a_stronger_tier_takes_over_and_a_question_does_not_hold_the_choice_up(world):
    world.script("scripted", *writes("echo -1 > answer"))
    world.script("strong", *writes("echo 42 > answer"))
    world.script("asker", ["mcp", "neta_blocked", {"question": "Which?"}], ["say", "asked"])
    world.settings["backends"]["asker"] = world.backend("asker")
    world.save_settings()
    found = result(world, "--tasks 1 --escalate expert,architect --attempts expert@asker,architect")
    assert list(solved(found).values()) == [1, 1]


def test_it_resumes_after_a_kill_and_after_a_usage_limit_without_repeating_a_try(world):
    options = "--tasks 1 --solo expert --solo architect"
    world.script("scripted", ["mark", "cheap"], ["say", "done"])
    world.script("strong", ["gate", "never"])
    argv = [world.which("neta"), "bench", *CHECK, *options.split(), "--yes"]
    with subprocess.Popen(argv, env=world.env, cwd=world.repo, stderr=subprocess.DEVNULL) as first:
        world.saw("at:never", seconds=120)
        assert "Another `neta bench`" in bench(world, "--yes").stderr
        first.send_signal(signal.SIGKILL)
    world.sh("echo 1 > answer; echo 'grep 1 answer' > tests/test_b.sh; git commit -qam 'A later task'")
    world.script("strong", ["fail", {"code": -32603, "message": "You've hit your usage limit"}])
    stopped = bench(world, f"{options} --yes")
    assert stopped.returncode == 1 and "does not count" in stopped.stderr and "Examining" not in stopped.stderr
    world.script("strong", *writes("echo 42 > answer"))
    assert solved(result(world, options)) == {"expert": 0, "architect": 1}
    assert len(world.events("cheap")) == 1 and not list((world.root / "tmp").glob("neta-bench-*"))
    assert "resumes" not in bench(world, options).stderr


@pytest.mark.parametrize(("answer", "words"), [("n\n", "Nothing was run"), ("", "add --yes")])
def test_it_says_what_it_will_run_and_runs_nothing_unasked(world, answer, words):
    done = bench(world, "--attempts expert,architect", ("--verify", f"touch {world.root}/ran"), stdin=answer)
    assert done.returncode == 1 and words in done.stderr and not Path(world.root, "ran").exists()
    assert "scripted beside strong" in done.stderr and "20 agent runs" in done.stderr


def test_mistakes_are_named_with_their_cure(world):
    for options, check, words in [
        ("--solo export", CHECK, "expert"),
        ("--escalate expert", CHECK, "from 2"),
        ("", (), "--verify"),
        ("", ("--verify", "echo no such module; false"), "no such module"),
    ]:
        done = bench(world, f"{options} --yes", check)
        assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr
