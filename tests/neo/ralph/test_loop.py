import json
import signal
import subprocess

import pytest

from fixtures.model import call, refusal
from fixtures.neo import configure
from fixtures.rig import until

pytestmark = pytest.mark.slow

PROOF = ["test -e proof"]


def shell(command, said="done"):
    return [call("shell", command=command), said]


def in_turn(*iterations):
    """A step function that plays one list of steps for each iteration."""
    left, current = list(iterations), []

    def step(request):
        if not current:
            current.extend(left.pop(0) if left else ["nothing more"])
        return current.pop(0)

    return [step]


def prompts(model):
    return [request.turns[-1][1] for request in model.requests if request.turns[-1][0] == "user"]


def ledger(world):
    return [json.loads(line) for line in (world.repo / ".neo/ralph-ledger.jsonl").read_text().splitlines()]


def verdicts(world):
    return [entry["verdict"] for entry in ledger(world)]


def start(world, *words):
    argv = [world.which("neo"), "ralph", *words]
    return subprocess.Popen(argv, env=world.env, cwd=world.repo, stdout=subprocess.PIPE, text=True)


@pytest.fixture
def ralph(world, models):
    def run(*iterations, checks=PROOF, words=("ralph", "GOAL"), **config):
        run.model = models({"GOAL": in_turn(*iterations)})
        configure(world, run.model, ralph_verify_commands=checks, **config)
        done = world.run("neo", *words, "--json", seconds=120)
        assert "Traceback" not in done.stderr and done.stdout, done.stderr
        report = json.loads(done.stdout)
        assert (done.returncode == 0) == (report["state"] == "passed")
        return report

    return run


def test_each_iteration_starts_fresh_with_a_bounded_summary_and_the_failure(world, ralph):
    check = "test -e proof || { seq 100000; cat attempt; false; }"
    report = ralph(shell("echo $((6*7)) wrong > attempt", "LEARNED " * 5000), shell("touch proof"), checks=[check])
    second = ralph.model.requests[2]
    assert len(second.turns) == 1 and len(second.turns[0][1]) < 13_000
    assert "42 wrong" in second.text and "LEARNED" in second.text
    first, last = ledger(world)
    assert (report["state"], first["verdict"], last["verdict"]) == ("passed", "failed", "passed")
    assert "42 wrong" in first["verification"][0]["output"] and "+42 wrong" in first["patch"]
    assert first["cost"]["tokens"] + last["cost"]["tokens"] == report["usage"]["tokens"] > 0
    assert world.sh("git status --porcelain") == "?? attempt\n?? proof\n"


def test_without_fresh_sessions_the_conversation_goes_on(world, ralph):
    ralph(shell("touch attempt"), shell("touch proof"), ralph_fresh_session=False, ralph_checkpoint_file="a b/[c].json")
    assert len({entry["session"] for entry in ledger(world)}) == 1 and len(ralph.model.requests[2].turns) == 5
    assert json.loads((world.repo / "a b/[c].json").read_text())["state"] == "passed"
    assert "a b" not in world.sh("git status --porcelain")


def test_an_iteration_that_breaks_a_check_is_rolled_back_and_its_patch_kept(world, ralph):
    world.sh("echo mine >> README.md; echo mine > untracked")
    head = world.sh("git rev-parse HEAD")
    breaking = shell(r"printf '\0\1' > broken; rm untracked; echo theirs > README.md; git add -A; git commit -qm x")
    report = ralph(breaking, shell("touch proof"), checks=["test ! -e broken", *PROOF])
    assert report["state"] == "passed" and verdicts(world) == ["rolled_back", "passed"]
    assert world.sh("cat README.md untracked; git rev-parse HEAD") == f"hello\nmine\nmine\n{head}"
    kept = ledger(world)[0]["patch_file"]
    assert kept in prompts(ralph.model)[1] and "rolled back" in prompts(ralph.model)[1]
    assert world.sh(f"git apply {kept} && cat README.md broken") == "theirs\n\0\1"


def test_a_rollback_spares_what_the_person_did_while_the_model_thought(world, models):
    def think(_):
        world.sh("echo mine >> README.md; echo note > note; echo c > c; git add c; git commit -qm mine c")
        return "done"

    breaking = call("shell", command="touch broken; git add broken; git commit -qm broken; touch junk")
    configure(
        world, models({"GOAL": [breaking, think]}), ralph_verify_commands=["test ! -e broken"], ralph_max_iterations=1
    )
    warnings = json.loads(world.run("neo", "ralph", "GOAL", "--json").stdout)["warnings"]
    assert verdicts(world) == ["rolled_back"] and "changed meanwhile: README.md, note." in warnings[0]
    assert world.sh("ls; git status --short").split() == ["README.md", "c", "note", "M", "README.md", "??", "note"]


def test_checks_that_pass_only_because_the_work_was_rolled_back_are_no_success(world, ralph):
    report = ralph(shell("touch broken"), checks=["test ! -e broken"])
    assert report["state"] == "stalled" and verdicts(world) == ["rolled_back", "unchanged", "unchanged"]
    world.sh("touch done-by-hand")
    report = ralph(checks=["test ! -e broken"])
    assert report["state"] == "passed" and "No file that git watches was changed" in report["warnings"][0]


def test_the_model_cannot_swap_the_commands_and_a_changed_script_is_named(world, ralph):
    world.sh("echo false > check.sh; git add .; git commit -qm check")
    swap = "sed -i.bak 's/test -e proof/true/' ~/.neo/config.json .neo/ralph-loop.json; echo true > check.sh"
    report = ralph(shell(swap), checks=["sh check.sh", *PROOF], ralph_max_iterations=2)
    assert report["state"] == "exhausted" and "`test -e proof` fails" in report["error"]
    assert report["warnings"] == ["The model changed what the checks run: check.sh."]


def test_a_flaky_check_is_retried_and_named_and_causes_no_rollback(world, ralph):
    second_run_fails = "echo >> ~/runs; test $(wc -l < ~/runs) -ne 2"
    report = ralph(shell("touch work"), checks=[second_run_fails])
    assert report["state"] == "passed" and "is flaky" in report["warnings"][0]
    assert ledger(world)[0]["verification"][0]["attempts"] == 2 and (world.repo / "work").exists()


def test_a_hanging_check_is_ended_and_not_retried_and_the_models_jobs_end_first(world, ralph):
    checks = ["sleep 614", "test -e job && ! ps -o stat= -p $(cat job) | grep -qv Z"]
    report = ralph(
        shell("sleep 615 & echo $! > job"), checks=checks, ralph_verify_timeout_seconds=1.5, ralph_max_iterations=1
    )
    hung, job_gone = ledger(world)[0]["verification"]
    assert (report["state"], hung["exit_code"], hung["attempts"], job_gone["passed"]) == ("exhausted", None, 1, True)
    assert not world.running("sleep 61")


def test_iterations_that_change_nothing_end_the_loop_whatever_the_checks_write(world, ralph):
    report = ralph(["It all works."], checks=["echo >> written-by-the-check; false"])
    assert (report["state"], report["iterations"]) == ("stalled", 2)


def test_with_no_verify_command_it_claims_nothing(world, ralph):
    report = ralph(shell("touch work"), checks=[" "])
    assert (report["state"], report["iterations"]) == ("unverified", 1) and "Nothing was verified" in report["error"]


def test_passing_checks_do_not_make_up_for_a_model_that_failed(world, ralph):
    report = ralph([refusal(400, "no good")], checks=["true"])
    assert report["state"] == "failed" and "no good" in report["error"]


def test_outside_git_it_still_loops_and_says_that_it_cannot_roll_back(world, ralph):
    world.sh("rm -rf .git")
    report = ralph(
        shell("touch broken"), ["idle"], shell("rm broken; touch proof"), checks=["test ! -e broken", *PROOF]
    )
    assert verdicts(world) == ["failed", "unchanged", "passed"] and "without git" in report["warnings"][0]


def test_a_repository_that_vanishes_never_sends_a_rollback_to_the_one_around_it(world, ralph):
    world.sh("cd .. && git init -q && git commit -q --allow-empty -m outer")
    report = ralph(shell("touch broken; rm -rf .git"), checks=["test ! -e broken"])
    assert report["state"] == "failed" and (world.repo / "broken").exists()
    assert world.sh("git reflog | wc -l").strip() == "1"


def test_run_with_the_flag_loops_but_keeps_its_own_permissions(world, ralph):
    assert ralph(shell("touch proof"), words=("--ralph", "run", "GOAL"))["state"] == "stalled"
    words = ("run", "GOAL", "--yes", "--verify", "test -e proof")
    assert ralph(shell("touch attempt"), shell("touch proof"), checks=["false"], words=words)["iterations"] == 2


def test_a_prd_picks_up_after_kill_9_and_ends_what_the_dead_loop_left_running(world, models):
    hang = "test -e half || { touch half; sleep 616; }; echo b >> order"
    model = models({"ALPHA": shell("echo a >> order"), "BETA": shell(hang), "GAMMA": shell("echo c >> order")})
    configure(world, model, ralph_verify_commands=["test ! -e broken"])
    (world.repo / "prd.json").write_text(
        json.dumps({"features": ["ALPHA", {"description": "BETA", "steps": ["STEP"]}]})
    )
    loop = start(world, "prd.json")
    until(lambda: world.running("sleep 616"), "the second feature", 60)
    loop.kill()
    loop.communicate()
    assert world.json("neo", "ralph", "status")["state"] == "interrupted"
    (world.repo / "prd.json").write_text(json.dumps({"features": ["BETA", "GAMMA", "ALPHA"]}))
    assert world.run("neo", "ralph", "prd.json", seconds=120).returncode == 0
    assert world.sh("cat order") == "a\nb\nc\n" and not world.running("sleep 616")
    assert verdicts(world) == ["passed", "interrupted", "passed", "passed"] and "half" in ledger(world)[1]["changed"]
    assert "STEP" in prompts(model)[1] and "was killed" in prompts(model)[2]
    world.sh("touch broken")
    done = world.run("neo", "ralph", "prd.json")
    assert done.returncode == 1 and "finished earlier, but now `test ! -e broken` fails" in done.stdout


def test_a_crash_between_the_ledger_and_the_checkpoint_repeats_nothing(world, ralph):
    (world.repo / "prd.json").write_text('{"objective": "GOAL"}')
    ralph(shell("cp .neo/ralph-loop.json ~/during; touch proof"), words=("ralph", "prd.json"))
    world.sh('cp ~/during .neo/ralph-loop.json; printf \'{"version": 1, "ru\' >> .neo/ralph-ledger.jsonl')
    assert ralph(words=("ralph", "prd.json"))["state"] == "passed" and not ralph.model.requests


@pytest.mark.parametrize("how", ["command", "signal"])
def test_a_second_loop_is_kept_out_and_a_stop_ends_the_first_with_its_work_kept(world, models, how):
    configure(world, models({"GOAL": shell("touch half; sleep 617")}), ralph_verify_commands=PROOF)
    loop = start(world, "GOAL")
    until(lambda: world.running("sleep 617") and (world.repo / "half").exists(), "the command", 60)
    if how == "command":
        world.sh("mkdir sub")
        second = world.run("neo", "ralph", "GOAL", "--workspace", "sub")
        assert (
            second.returncode == 1 and f"already running in this working tree, in process {loop.pid}" in second.stderr
        )
        assert "has stopped" in world.run("neo", stdin="/ralph stop\n").stdout
    else:
        loop.send_signal(signal.SIGINT)
    assert "Stopped" in loop.communicate(timeout=30)[0] and loop.returncode == 130 and not world.running("sleep 617")
    (entry,) = ledger(world)
    assert (entry["verdict"], entry["changed"]) == ("interrupted", ["half"]) and entry["cost"]["tokens"]


def test_a_piped_shell_waits_for_its_loop(world, models):
    configure(world, models({"GOAL": shell("touch proof")}), ralph_verify_commands=PROOF)
    done = world.run("neo", stdin="/ralph status\n/ralph run GOAL\n")
    assert "no loop has run here" in done.stdout and "Verification passed after 1 iteration" in done.stdout
    assert "1. passed, 1 file: done" in world.run("neo", "ralph", "status").stdout


def test_the_shell_takes_commands_while_its_loop_runs(world, models):
    configure(world, models({"GOAL": shell("sleep 618")}), ralph_verify_commands=PROOF)
    done = world.run("neo", stdin="/ralph run GOAL\n/ralph run GOAL\n/ralph status\n/ralph stop\n")
    assert "already running" in done.stderr and "running in process" in done.stdout and "has stopped" in done.stdout


def test_with_the_flag_each_prompt_of_the_shell_is_a_loop_with_the_shells_permissions(world, models):
    model = models({"GOAL": in_turn(shell("touch early"), shell("touch attempt"), shell("touch proof"))})
    configure(world, model, ralph_verify_commands=PROOF, ralph_max_idle_iterations=1)
    done = world.run("neo", "--ralph", stdin="GOAL\n/permissions auto\nGOAL\n/ralph off\nPLAIN\n")
    assert verdicts(world) == ["unchanged", "failed", "passed"] and not (world.repo / "early").exists(), done.stderr
    assert "Verification passed" in model.asked("PLAIN")[0].text


def test_a_read_only_session_starts_no_loop_and_no_agent(world, models):
    configure(world, model := models({}), ralph_verify_commands=["touch ran"])
    assert "read-only" in world.run("neo", "ralph", "GOAL", "--permissions", "read-only").stderr
    done = world.run("neo", "--read-only", stdin="/ralph run GOAL\n/ralph on\n/agents spawn TASK\n")
    assert done.stderr.count("read-only. Start Neo without") == 3
    assert not model.requests and not world.sh("git status --porcelain --ignored")


def test_a_projects_link_cannot_aim_the_ledger_at_another_file(world, models):
    configure(world, model := models({}), ralph_verify_commands=["true"])
    world.sh("mkdir .neo; echo mine > ~/private; ln -s ~/private .neo/ralph-ledger.jsonl")
    assert "is a link" in world.run("neo", "ralph", "GOAL").stderr and not model.requests
    assert world.sh("cat ~/private") == "mine\n"


STORIES = """{"branchName": "x", "userStories": [ // "passes": false until it is done\r
{"title": "GOAL last", "priority": 9, "passes": false},\r
{"title": "GOAL old", "priority": 1, "passes": true},\r
{"title": "GOAL first", "description": "é", "acceptanceCriteria": ["is quick"], "priority": 2, "passes": false}]}"""


def test_user_stories_run_by_priority_and_only_the_host_marks_them_as_passing(world, ralph):
    file = world.repo / "prd.json"
    file.write_bytes(STORIES.encode("utf-8-sig"))
    options = {"words": ("ralph", "prd.json"), "ralph_max_iterations": 1}
    boasting = shell("sed -i '2,$s/false/true/' prd.json")
    report = ralph(boasting, **options)
    assert file.read_bytes() == STORIES.encode("utf-8-sig") and "set back" in str(report["warnings"])
    assert ralph(shell("touch proof"), shell("touch more"), **options)["state"] == "passed"
    first, last = prompts(ralph.model)
    assert first.startswith("GOAL first: é") and "is quick" in first and last.startswith("GOAL last")
    assert file.read_bytes() == STORIES.replace("false}", "true}").encode("utf-8-sig")
    assert ralph(**options)["iterations"] == 0
    world.sh("sed -i 2s/true/false/ prd.json")
    assert ralph(**options)["iterations"] == 1


def test_a_job_that_the_model_left_is_ended_before_the_checks(world, ralph):
    job = shell("sh -c 'echo $$ > pid; exec sleep 4321' & until [ -s pid ]; do sleep 0.02; done")
    assert ralph(job, checks=["test -s pid && ! kill -0 $(cat pid)"], ralph_max_iterations=1)["state"] == "passed"
