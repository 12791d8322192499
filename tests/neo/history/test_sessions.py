import pytest

from neta.base.errors import Refused
from neta.neo.base.messages import INTERRUPTED, Assistant, Image, Spend, TokenUsage, ToolResult, ToolUse, User, paired
from neta.neo.history.sessions import NoSuchSession, Sessions
from neta.repo.layout import find_layout

HISTORY = [
    User("größe \u2028\n", [Image("image/png", "aGk=")]),
    Assistant("", [ToolUse("a", "shell", {"command": "x"}), ToolUse("b", "shell", {})], "hm", "p/m", [{"k": 1}], "0-0"),
    ToolResult("a", "shell", "one"),
    ToolResult("b", "shell", "two", failed=True),
    Assistant("done"),
]


@pytest.fixture
def sessions(inside):
    return Sessions(find_layout(inside.repo))


def saved(sessions, name="one"):
    session = sessions.named(name)
    for message in HISTORY:
        session.add(message)
    session.spend(Spend("p", "m", TokenUsage(1, 2)))
    session.close()
    return session.path


def reopened(sessions, name="one"):
    session = sessions.resume(name)
    session.close()
    return session


def test_a_session_comes_back_as_it_was_and_is_private(sessions, inside):
    path = saved(sessions)
    session = reopened(sessions)
    assert (session.messages, session.spent) == (HISTORY, [Spend("p", "m", TokenUsage(1, 2))])
    assert path.parent == inside.repo / ".git/neo/sessions" and path.stat().st_mode & 0o077 == 0


def test_a_file_cut_at_any_byte_resumes_and_is_only_appended_to(sessions):
    path = saved(sessions)
    whole = path.read_bytes()
    for size in range(len(whole)):
        path.write_bytes(whole[:size])
        session = sessions.resume("one")
        session.add(User("next"))
        session.close()
        assert reopened(sessions).messages == session.messages == paired(session.messages)
        assert path.read_bytes().startswith(whole[:size])


def test_a_call_that_a_crash_left_open_is_answered():
    assert paired(HISTORY[:3])[-1] == ToolResult("b", "shell", INTERRUPTED, failed=True)


def test_the_transcript_keeps_what_compaction_drops(sessions):
    saved(sessions)
    session = sessions.resume("one")
    session.rewrite([User("short")])
    session.close()
    assert reopened(sessions).messages == [User("short")] and session.transcript() == HISTORY


def test_one_session_has_one_writer(sessions):
    saved(sessions)
    holder = sessions.resume("one")
    with pytest.raises(Refused, match="in use"):
        sessions.resume("one")
    holder.close()


def test_a_newer_format_is_refused_untouched(sessions):
    path = saved(sessions)
    path.write_text(newer := path.read_text().replace('"format":1', '"format":2'))
    with pytest.raises(Refused, match="newer"):
        sessions.resume("one")
    assert path.read_text() == newer


def test_a_prefix_must_name_one_session_and_an_id_is_no_path(sessions):
    saved(sessions, "one"), saved(sessions, "only")
    assert reopened(sessions, "onl").id == "only"
    with pytest.raises(Refused, match="2 session ids"):
        sessions.resume("on")
    with pytest.raises(NoSuchSession):
        sessions.resume("../sessions/one")
    with pytest.raises(Refused, match="cannot be a session id"):
        sessions.named("../x")


def test_worktrees_share_their_sessions(sessions, inside):
    inside.sh("git worktree add -q ../tree")
    saved(Sessions(find_layout(inside.root / "tree")))
    assert [(summary.id, summary.title) for summary in sessions.summaries()] == [("one", "größe")]


def test_without_a_writable_git_folder_sessions_go_on_under_home(sessions, inside):
    saved(sessions).parent.chmod(0o500)
    moved = reopened(Sessions(find_layout(inside.repo)))
    assert moved.path.is_relative_to(inside.home / ".neo") and moved.messages == HISTORY
    assert saved(Sessions(find_layout(inside.scripts))).is_relative_to(inside.home / ".neo")


def test_a_session_that_went_on_under_home_is_the_one_resumed_later(sessions, inside):
    folder = saved(sessions).parent
    folder.chmod(0o500)
    moved = Sessions(find_layout(inside.repo)).resume("one")
    moved.add(User("later"))
    moved.close()
    folder.chmod(0o700)
    assert reopened(sessions).messages == [*HISTORY, User("later")]


def test_a_title_is_the_prompt_as_it_was_typed(sessions):
    session = sessions.named("one")
    session.add(User('<phase name="plan">\nLong words.\n</phase>\n\nuse $a\n\n<skill name="a">\nMore.\n</skill>'))
    session.close()
    assert sessions.summaries()[0].title == "/plan use $a"
