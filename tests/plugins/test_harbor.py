"""The adapter under the real Harbor, on a task of one file. Only the model is scripted."""

import json
from pathlib import Path

import pytest

from fixtures.model import call, refusal
from fixtures.needs import needs_vendor
from fixtures.neo import KEY

TOP = Path(__file__).parents[2]
INSTRUCTION = 'TASK: write 42 to `answer`. It\'s $(touch injected) "quoted".'
TEST = "[ $(cat /app/answer) = 42 -a ! -e /app/injected ] && r=1 || r=0; echo $r > /logs/verifier/reward.txt"


@pytest.fixture
def trial(world):
    needs_vendor("harbor", "bwrap")
    files = {"instruction.md": INSTRUCTION, "task.toml": 'version = "1.0"', "environment/Dockerfile": "FROM scratch"}
    for name, text in {**files, "tests/test.sh": f"#!/bin/sh\n{TEST}"}.items():
        (world.root / "task" / name).parent.mkdir(parents=True, exist_ok=True)
        (world.root / "task" / name).write_text(f"{text}\n")

    def run(agent, model):
        (world.root / "neo.json").write_text(json.dumps({"base_url": f"{model.url}/v1"}))
        done = world.run(
            *("harbor", "run", "-p", str(world.root / "task"), "-o", str(world.root / "jobs")),
            *("-a", f"neta_harbor:{agent}", "-m", "custom-openai/scripted", "--env", "fixtures.harbor_box:Box"),
            *("--ak", f"neo_config={world.root}/neo.json", "--ak", "skip_install=true"),
            env={"PYTHONPATH": f"{TOP}/plugins/harbor:{TOP}", "HARBOR_TELEMETRY": "0", "OPENAI_API_KEY": KEY},
            seconds=200,
        )
        results = list(world.root.glob("jobs/*/*/result.json"))
        assert results, done.stdout + done.stderr
        return json.loads(results[0].read_text()), results[0].parent

    return run


def test_neo_solves_a_task_and_its_tokens_are_reported(trial, models):
    model = models({"TASK": [call("shell", command="echo 42 > answer"), "Done."]})
    result, _ = trial("Neo", model)
    assert result["exception_info"] is None and result["verifier_result"]["rewards"] == {"reward": 1}
    assert result["agent_result"]["n_input_tokens"] > 0 and result["agent_result"]["cost_usd"] is None
    assert INSTRUCTION in model.requests[0].text and KEY in str(model.requests[0].headers)


def test_a_team_solves_it_through_a_worker(trial, models):
    worker = {"role": "worker", "tier": "expert", "writer": True, "task": "WRITE it"}
    leader = [call("neta_delegate", workers=[worker]), call("neta_wait"), "Done."]
    result, folder = trial(
        "Team", models({"TASK": leader, "WRITE": [call("shell", command="echo 42 > answer"), "Ok."]})
    )
    assert result["exception_info"] is None and result["verifier_result"]["rewards"] == {"reward": 1}
    assert result["agent_result"]["metadata"]["workers"] == 1 and "rw1" in (folder / "agent/report.md").read_text()


def test_a_refused_key_is_an_error_and_no_mere_zero(trial, models):
    result, _ = trial("Neo", models({"TASK": [refusal(401, "bad key")]}))
    assert "bad key" in result["exception_info"]["exception_message"]
