import pytest

from neta.team.delivery import Delivery, News
from neta.team.lifecycle import State

DONE, FAILED, BLOCKED = State.DONE, State.FAILED, State.BLOCKED


@pytest.mark.parametrize(
    ("first", "read", "second", "says", "result", "is_earlier", "later_failure"),
    [
        (DONE, True, DONE, ["two"], "two", False, False),
        (DONE, False, DONE, ["two"], "one\n\ntwo", False, False),
        (DONE, True, DONE, [], "", False, False),
        (DONE, False, DONE, [], "one", False, False),
        (DONE, True, FAILED, [], "one", True, True),
        (DONE, True, FAILED, ["two"], "two", False, True),
        (DONE, True, BLOCKED, [], "one", True, False),
        (BLOCKED, True, FAILED, [], "one", True, True),
        (BLOCKED, True, FAILED, ["two"], "two", False, False),
    ],
)
def test_what_a_revived_worker_reports(first, read, second, says, result, is_earlier, later_failure):
    delivery, text = Delivery().ended(first, None, ["one"])
    delivery = delivery.marked(News.READ if read else News.ANNOUNCED).revived()
    delivery, text = delivery.ended(second, text, says)
    assert (text, delivery.earlier_result, delivery.later_failure) == (result, is_earlier, later_failure)
    assert (delivery.news, delivery.unread_result) == (News.FRESH, False)


def test_a_later_failure_lasts_until_a_revival_or_a_dismissal():
    failed, _ = Delivery(was_done=True).ended(FAILED, "one", [])
    steps = (failed.marked(News.READ), failed.revived(), failed.failure_dismissed())
    assert [step.later_failure for step in steps] == [True, False, False]
