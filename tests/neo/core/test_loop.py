import json
import random

import anyio
import pytest

from fixtures.canned import chat_delta, chat_text, sse
from fixtures.model import Call, call, refusal
from fixtures.neo import Recorder, configure
from neta.base.errors import Refused
from neta.neo.assemble.conversation import open_conversation
from neta.neo.base import messages
from neta.neo.base.actions import Action
from neta.neo.base.events import Notice, Reviewed, Text
from neta.neo.base.messages import Assistant, ToolResult, User, paired
from neta.neo.core.setup import Setup
from neta.neo.history import compaction
from neta.neo.tools.base import Tool

READ = call("read_file", path="README.md")
TOUCH = call("write_file", path="a", content="x")


def conversing(world, server, **config):
    configure(world, server, permissions="auto", **config)
    return open_conversation(Setup(world.repo))


@pytest.mark.anyio
async def test_reads_overlap_changes_wait_and_results_keep_their_order(inside, models):
    log, second_began = [], anyio.Event()

    def prepare(arguments, conversation):
        async def run():
            if arguments["n"] == 1:
                await second_began.wait()
            second_began.set()
            log.append(arguments["n"])
            return str(arguments["n"])

        return Action("", run, "none")

    model = models({"TASK": [[call("look", n=1), call("look", n=2), call("alter", n=3), call("look", n=4)], "ok"]})
    async with conversing(inside, model) as conversation:
        conversation.tools.add([Tool("look", "", {}, prepare, parallel=True), Tool("alter", "", {}, prepare)])
        with anyio.fail_after(30):
            await conversation.ask("TASK", Recorder())
    assert log == [2, 1, 3, 4] and model.requests[-1].results == ["1", "2", "3", "4"]


@pytest.mark.anyio
async def test_a_cancellation_at_any_event_leaves_a_session_that_goes_on(inside, models):
    model = models({"TASK": [[READ, READ, call("shell", command="true"), TOUCH], "ok"], "NEXT": ["went on"]})
    for moment in range(1, 10):
        async with conversing(inside, model) as conversation:
            watcher = Recorder()
            watcher.on_event = lambda _, w=watcher, n=moment, c=conversation: len(w.events) == n and c.cancel()
            assert (await conversation.ask("TASK", watcher)).stop == "cancelled"
            assert (inside.repo / "a").exists() == (moment == 9)
            assert conversation.session.messages == paired(conversation.session.messages)
            assert (await conversation.ask("NEXT", Recorder())).text == "went on"


@pytest.mark.anyio
async def test_a_reply_stopped_midway_is_kept_as_far_as_it_got(inside, canned):
    async with conversing(inside, canned(sse(chat_delta(content="So far"), hold=True))) as conversation:
        outcome = await conversation.ask(
            "TASK", Recorder(on_event=lambda e: isinstance(e, Text) and conversation.cancel())
        )
        assert outcome.stop == "cancelled" and conversation.session.messages[-1].text.startswith("So far")


@pytest.mark.anyio
async def test_a_note_joins_the_next_request_and_never_causes_one(inside, models):
    model = models({"TASK": [READ, "ok"]})
    async with conversing(inside, model) as conversation:
        notes = iter(["first note", "late note"])
        steer = lambda event: type(event).__name__ == "Replied" and conversation.steer(next(notes))  # noqa: E731
        await conversation.ask("TASK", Recorder(on_event=steer))
        assert len(model.requests) == 2 and model.requests[1].turns[-2:] == [("tool", "hello"), ("user", "first note")]
        await conversation.ask("more", Recorder())
        assert model.requests[2].turns[-2:] == [("user", "late note"), ("user", "more")]


def test_a_model_that_repeats_a_failing_call_is_warned_then_stopped(turn_on, models):
    played = turn_on(models({"TASK": [[READ, call("edit_file", path="README.md", old="absent", new="x")]]}))
    assert played.outcome.stop == "stuck" and len(played.requests) == 5 and "keeps failing" in played.requests[3].text


def test_a_check_that_keeps_failing_between_changes_is_not_being_stuck(turn):
    assert turn(*[TOUCH, call("shell", command="false")] * 7).outcome.stop == "done"


@pytest.mark.parametrize(
    ("steps", "requests"),
    [
        ([READ], 5),
        ([READ, call("list_files")], 10),
        ([call("shell", command="echo 1 failed in 0.$RANDOM s; false")], 5),
        ([call("shell", command="echo same")], 10),
    ],
)
def test_a_call_that_keeps_giving_the_same_result_is_being_stuck(turn_on, models, steps, requests):
    played = turn_on(models({"TASK": steps * 12}))
    assert (played.outcome.stop, len(played.requests)) == ("stuck", requests) and "another way" in played.requests[
        -1
    ].text


def test_polling_that_makes_progress_or_really_waits_is_not_being_stuck(turn, monkeypatch):
    assert turn(*[call("shell", command="echo >> polls; wc -l < polls; false")] * 12).outcome.stop == "done"
    monkeypatch.setattr("neta.neo.core.repeats.WAITING_SECONDS", 0)
    assert turn(*[call("shell", command="echo pending")] * 12).outcome.stop == "done"


def test_a_tool_with_a_bug_fails_its_call_and_not_the_session(turn, monkeypatch):
    monkeypatch.setattr("neta.neo.tools.read._page", lambda *_: 1 / 0)
    played = turn(READ)
    assert played.failed == [True] and "ZeroDivisionError" in played.results[0] and played.outcome.stop == "done"


def test_the_last_allowed_round_may_still_be_answered(turn):
    assert turn(READ, READ, max_tool_rounds=2).outcome.stop == "done"
    played = turn(READ, READ, TOUCH, max_tool_rounds=2)
    assert played.outcome.stop == "max_tool_rounds" and len(played.results) == 2


@pytest.mark.parametrize(
    ("reply", "stop"),
    [
        (chat_text("half", "length"), "max_tokens"),
        (chat_text("", "content_filter"), "refusal"),
        (chat_text(" "), "empty"),
    ],
)
def test_an_unfinished_reply_is_not_success(turn_on, canned, reply, stop):
    outcome = turn_on(canned(reply)).outcome
    assert outcome.stop == stop and outcome.problem


@pytest.mark.parametrize("provider", ["custom-openai", "anthropic"])
def test_a_whole_looking_call_at_the_token_limit_is_not_run(turn, inside, provider):
    played = turn(Call("write_file", TOUCH.arguments, cut=True), provider=provider)
    assert "output limit" in played.requests[-1].results[0] and not (inside.repo / "a").exists()


def test_a_reply_that_used_the_whole_output_limit_counts_as_cut_off(turn_on, canned):
    reply = sse(chat_delta("stop", content="half") | {"usage": {"completion_tokens": 3}})
    assert turn_on(canned(reply), max_output_tokens=3).outcome.stop == "max_tokens"


def test_a_prompt_larger_than_the_context_is_refused_before_it_is_saved(turn, inside):
    with pytest.raises(Refused, match="context_tokens"):
        turn(prompt="x" * 100_000, context_tokens=5000)
    assert not (inside.repo / ".git/neo").exists()


def long_task(steps, limit=None):
    numbers = iter(range(steps))

    def step(request):
        if limit and len(json.dumps(request.body)) > limit:
            return refusal(400, "prompt is too long")
        number = next(numbers, None)
        return "finished" if number is None else call("shell", command=f"seq {number + 1}000 {number + 1}500")

    return step


def test_compaction_keeps_the_task_and_holds_after_a_resume(turn_on, models):
    model = models({"TASK": [long_task(20)]})
    played = turn_on(model, prompt="TASK: keep these exact words", context_tokens=8000)
    assert played.outcome.text == "finished" and len(played.watcher.of(Notice)) > 1
    assert max(len(json.dumps(request.body)) for request in model.requests) < 8000 * 4
    last = model.requests[-1]
    assert last.turns[0] == ("user", "TASK: keep these exact words")
    resumed = turn_on(model, prompt="more", context_tokens=80_000, setup={"resume": played.session}).requests[-1]
    assert resumed.turns[: len(last.turns)] == last.turns


def test_compaction_keeps_the_changed_files_and_the_jobs_whatever_the_summary_says(turn_on, models, inside):
    inside.sh("mkdir d; touch -d 2020-01-01 untouched d/gone; git add .")
    first = [[TOUCH, call("shell", command="echo x > made; rm d/gone"), call("shell", command="sleep 4321 &")]]
    rest = long_task(20)
    model = models({"TASK": [lambda request: first.pop() if first else rest(request)]})
    summary = next(text for _, text in turn_on(model, context_tokens=8000).requests[-1].turns if "replaced by" in text)
    assert "this session: a, d/gone, made\nJob 1 is still running: sleep 4321" in summary


def test_a_context_smaller_than_configured_is_found_out_and_fitted(turn_on, models):
    assert turn_on(models({"TASK": [long_task(20, limit=20_000)]})).outcome.text == "finished"


def test_an_overflow_that_no_compaction_can_cure_is_reported(turn):
    played = turn(refusal(400, "prompt is too long"))
    assert played.outcome.error.kind == "overflow" and len(played.requests) == 1


def test_any_history_compacts_to_fit_with_its_pairs_and_latest_request():
    chance = random.Random(3)

    def text():
        return chance.choice("x日") * chance.choice([5, 300, 4000, 60_000])

    for _ in range(150):
        history = [User("the task")]
        for step in range(chance.randrange(1, 30)):
            calls = [messages.ToolUse(f"{step}-{n}", "shell", {"command": text()}) for n in range(chance.randrange(4))]
            history += [Assistant(text(), calls), *(ToolResult(one.id, "shell", text()) for one in calls)]
            history += [] if calls else [User(f"request {step}")]
        room = chance.choice([4000, 30_000])
        compacted = compaction.plan(history, room).history(text())
        latest = [message for message in history if isinstance(message, User)][-1]
        assert compacted == paired(compacted) and compacted[0] == history[0] and latest in compacted
        assert sum(map(compaction.tokens, compacted)) < room * compaction.FULL


def reviewed(turn_on, models, verdict, step=TOUCH, **config):
    model = models({"The proposed action": [verdict], "TASK": [step, "ok"]}, needs_tools=False)
    return turn_on(model, team_mode=True, **config)


@pytest.mark.parametrize("verdict", ['```json\n{"verdict": "Approve", "reason": "fine",}\n```', "Approved."])
def test_an_approved_action_runs(turn_on, models, inside, verdict):
    played = reviewed(turn_on, models, verdict)
    assert (inside.repo / "a").exists() and '"path": "a"' in played.requests[1].text and len(played.outcome.spent) == 3


@pytest.mark.parametrize(
    "verdict",
    [
        '{"verdict": "reject", "reason": "no"}',
        "This is not approved.",
        'I cannot say {"verdict": "approve"}',
        '{"verdict": "approve"} {"verdict": "reject"}',
        '{"verdict": "approve',
        '{"verdict": "revise", "reason": "use b"}',
        "",
        refusal(500, "down"),
    ],
)
def test_anything_but_a_clear_approval_runs_nothing(turn_on, models, inside, verdict):
    played = reviewed(turn_on, models, verdict)
    assert played.watcher.of(Reviewed)[0].verdict == "rejected" and "rejected" in played.requests[-1].results[0]
    assert not (inside.repo / "a").exists()


def revision(path):
    return json.dumps({"verdict": "revise", "tool": "write_file", "arguments": {"path": path, "content": "x"}})


def test_a_revision_runs_in_place_of_the_call(turn_on, models, inside):
    assert "revised" in reviewed(turn_on, models, revision("b")).results[0]
    assert inside.sh("git status --short") == "?? b\n"


@pytest.mark.parametrize(("path", "mode"), [("../b", "auto"), ("b", "read-only"), ("b", "ask")])
def test_a_revision_passes_the_same_checks(turn_on, models, inside, path, mode):
    played = reviewed(turn_on, models, revision(path), READ, permissions=mode)
    assert played.failed == [True] and not (inside.repo / path).exists()
