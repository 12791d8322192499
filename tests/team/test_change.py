import pytest

from neta.base.errors import Refused
from neta.team.change import NEXT, Change, ChangeState, Checks, Move, Verdict, leader_may_not, still_failing

HELD, LANDED, DISCARDED, UNDONE = ChangeState


@pytest.mark.parametrize(("state", "move"), [(HELD, Move.DISCARD), (LANDED, Move.UNDO)])
def test_redo_reverses_a_discard_and_an_undo(state, move):
    assert NEXT[NEXT[state][move]][Move.REDO] is state


@pytest.mark.parametrize(
    ("state", "move", "cure"),
    [(HELD, Move.UNDO, "discard it"), (LANDED, Move.DISCARD, "Undo"), (UNDONE, Move.UNDO, "undone already")],
)
def test_a_move_outside_the_table_names_the_way_on(state, move, cure):
    with pytest.raises(Refused, match=cure):
        Change(state=state).require(move, "rw1")


@pytest.mark.parametrize(
    ("state", "move", "person_lands", "read", "allowed"),
    [
        (HELD, Move.LAND, False, "tip", True),
        (HELD, Move.LAND, False, "older", False),
        (HELD, Move.LAND, True, "tip", False),
        (HELD, Move.DISCARD, True, "older", True),
        (DISCARDED, Move.REDO, True, "tip", True),
        (UNDONE, Move.REDO, True, "tip", False),
        (LANDED, Move.UNDO, True, "tip", True),
    ],
)
def test_what_the_leader_may_do_with_a_reviewed_change(state, move, person_lands, read, allowed):
    change = Change(state=state, tip="tip", verdict=Verdict(reviewer="ro2", commit=read, approve=True))
    assert (leader_may_not(move, change, person_lands, reviewed=True) is None) == allowed


def test_failed_work_counts_until_it_leaves_the_tree_or_its_check_passes():
    def change(state=LANDED, files=("a",), **checks):
        return Change(state=state, files=list(files), checks=Checks(**checks))

    failed = ("rw1", change(failed="test"))
    assert still_failing([failed, ("rw2", change(passed=["lint"])), ("rw3", change(HELD, passed=["test"]))]) == ["rw1"]
    assert still_failing([failed, ("rw2", change(passed=["test"]))]) == still_failing([failed], ["test"]) == []
    assert still_failing([("rw1", change(UNDONE, failed="test")), ("rw2", change(files=(), failed="test"))]) == []
