import pytest

from neta.team.pull import PullState, next_pause


@pytest.mark.parametrize(("state", "longest"), [(PullState.WAITING, 60), (PullState.GREEN, 300)])
def test_looks_at_a_quiet_pull_request_grow_apart_up_to_a_limit(state, longest):
    pauses = [next_pause(0, state)]
    while len(pauses) < 20:
        pauses.append(next_pause(pauses[-1], state))
    assert pauses[:3] == [2, 3, 4.5]
    assert pauses == sorted(pauses)
    assert pauses[-2:] == [longest, longest]


def test_a_long_pause_shrinks_once_checks_are_running_again():
    assert next_pause(300, PullState.WAITING) == 60
