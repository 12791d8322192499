from datetime import UTC, datetime

import pytest

from neta.backends.failures import Cause, cause_in, reset_time
from neta.confine.denylist import denied_prefix

NOW = datetime(2026, 12, 30, 14, 0, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("message", "hours"),
    [
        ("You've hit your usage limit. Try again in 3 hours.", 3),
        ("try again in 1 day, 2 hours and 30 minutes", 26.5),
        ("Rate limit reached. Please retry after 1h30m", 1.5),
        ("You've hit your 5-hour limit · resets 5pm (UTC)", 3),
        ("You've hit your 5-hour limit · resets 9:30am (Asia/Tokyo)", 10.5),
        ("weekly limit · resets Jan 2 at 2pm (UTC)", 72),
        ("It resets at 2026-12-30 16:00:00 UTC.", 2),
        ("resets 2026-12-30T17:00:00+01:00", 2),
        ("You've hit your 5-hour limit", None),
        ("resets 5pm (Not/AZone)", None),
    ],
)
def test_a_reset_time_is_read_from_each_way_of_saying_it(message, hours):
    found = reset_time(message, NOW)
    assert (found and (found - NOW) / 3600) == hours


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ("429 Too Many Requests", Cause.LIMIT),
        ("Your credit balance is too low", Cause.LIMIT),
        ("Incorrect API key provided", Cause.LOGIN),
        ("prompt is too long: 214290 tokens", Cause.PROVIDER),
    ],
)
def test_words_alone_tell_the_cause(message, cause):
    assert cause_in(message) is cause


@pytest.mark.parametrize(
    "command",
    [
        "git push",
        "cd app && git -C . push --force origin",
        "/usr/bin/git 'push'",
        "A=1 env B=2 timeout 5 git push",
        "bash -lc 'make && git push'",
        "echo $(sudo id)",
        "ls | xargs -n 1 sudo rm",
        "bash <<E\ngit push\nE",
        "cat <<E | sh\ngit push\nE",
        'bash <<< "git push"',
        "echo 'git push' | sh",
        r"find . -name .git -execdir git push \;",
        "env -S 'git push'",
        "eval git push",
    ],
)
def test_a_denied_command_is_found_wherever_it_stands(command):
    assert denied_prefix(command, ["git push", "sudo"])


@pytest.mark.parametrize(
    "command",
    [
        "git commit -m 'git push later'",
        "git stash push",
        "echo sudo",
        "grep -r 'git push' docs",
        "git log push",
        "",
        "git --no-pager stash push",
        "ls | xargs grep sudo",
        "timeout 5 grep -r sudo .",
        "command -v sudo",
        "cat > notes <<E\ngit push\nE",
        "bash test.sh sudo",
    ],
)
def test_a_mention_of_a_denied_command_is_not_one(command):
    assert denied_prefix(command, ["git push", "sudo"]) is None
