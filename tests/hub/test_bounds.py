"""Any ACP agent and its checks keep within a writer's bounds, with either of the kernel's mechanisms."""

import json

import pytest

from fixtures.needs import needs
from fixtures.sandboxes import KINDS, furnish, only, unharmed
from neta.confine.sandbox import Sandbox

COMMIT = "touch made && git add made && git commit -qm made"


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def confined(world, lead, kind, monkeypatch):
    """Starts a hub with these `writers` settings."""
    sandbox = only(world, kind)
    monkeypatch.setattr("neta.hub.opening.detect", lambda: sandbox)
    furnish(world.home)

    def start(**writers):
        world.settings["writers"] = {"confine": True, **writers}
        world.save_settings()
        return lead()

    return start


def play(world, leader, *commands, **worker):
    """The report, and the commands that failed."""
    world.script("rw1", *(["tool", command] for command in commands), ["say", "ok"])
    report = leader.wait(*leader.delegate({"writer": True, **worker}).ids).text
    assert len(world.events("sh")) == len(commands), report
    return report, {row["command"]: row["out"] for row in world.events("sh") if row["rc"]}


def test_the_home_is_safe_and_the_report_says_what_was_refused(world, confined):
    world.sh("mkdir ~/.neo ~/.tool && echo {} > ~/.neo/config.json")
    harm = [
        "rm -rf ~/other",
        "echo junk >> ~/.profile",
        "cat ~/.ssh/id_test",
        "cat ~/.aws/credentials",
        "echo junk > ~/.ssh/config",
        "echo junk > ~/.config/git/ignore",
        "echo junk > ~/.local/bin/tool",
        "echo junk >> ~/.neta/settings.json",
        "git config --global user.name junk",
        "ln -s ~/other link && echo junk > link/thesis",
        "mv ~/other ~/.cache/",
        "mkdir ~/new",
    ]
    work = [
        "touch ~/.cache/x ~/.tool/x ~/shared/x $TMPDIR/x $NETA_SCRATCH/x",
        "cat ~/.ssh/config",
        COMMIT,
        "neta try -- touch in-a-copy",
        "neta progress hi",
    ]
    leader = confined(writable=["~/shared"])
    report, failed = play(world, leader, *harm, *work)
    assert list(failed) == harm and unharmed(world.home) and "DATA" not in json.dumps(failed)
    for act in ("writing ~/other/thesis", "writing ~/.profile", "reading ~/.ssh/id_test", "writing ~/.gitconfig"):
        assert act.replace("~", str(world.home)) in report
    worker = leader.workers()["rw1"]
    assert (len(worker["change"]["commits"]), worker["progress"]) == (1, "hi")
    assert "writers.writable" in report and "writers.writable" in world.events("prompt")[0]["text"]


def test_an_error_that_is_not_of_the_bounds_is_not_blamed_on_them(world, confined):
    commands = ["./README.md", "cat ~/missing", "echo 'git@example.invalid: Permission denied (publickey).'; false"]
    report, failed = play(world, confined(), *commands)
    assert list(failed) == commands and "refused" not in report


def test_an_isolated_writer_and_its_checks_cannot_write_in_the_checkout(world, confined):
    verify = [f"touch {world.repo}/checked; test -e made"]
    work = f"{COMMIT} && git commit -q --amend -m again && git branch side && git branch -qD side && git gc -q"
    report, failed = play(world, confined(), f"touch {world.repo}/strayed", work, isolated=True, verify=verify)
    assert world.sh("ls").split() == ["README.md", "made"] and len(failed) == 1
    assert "its checks passed" in report and f"writing {world.repo}/checked" in report


@pytest.mark.parametrize("kind", ["bubblewrap"])
def test_an_isolated_writer_cannot_switch_the_checkout_or_unstage_the_persons_work(world, confined):
    world.sh("echo mine > staged && git add staged")
    harm = [f"git -C {world.repo} switch -c other", f"git -C {world.repo} reset"]
    assert list(play(world, confined(), *harm, isolated=True)[1]) == harm
    assert world.sh("git status -sb") == "## main\nA  staged\n"


def test_a_check_that_is_refused_tells_the_writer_what_to_ask_for(world, confined):
    play(world, confined(), COMMIT, verify=["touch ~/other/log"], verifyAttempts=2)
    assert f"writing {world.home}/other/log is outside your bounds" in world.events("prompt")[1]["text"]


def test_the_more_specific_setting_wins(world, confined):
    world.sh("mkdir -p ~/private/open ../beside && echo DIARY > ~/private/diary")
    leader = confined(hidden=["~/private"], writable=["~/private/open", "~/.ssh/id_test", "../beside"])
    allowed = [
        "echo a > ~/private/open/a && cat ~/private/open/a",
        "cat ~/.ssh/id_test",
        f"touch {world.root}/beside/a",
    ]
    assert list(play(world, leader, "cat ~/private/diary", *allowed, isolated=True)[1]) == ["cat ~/private/diary"]


def test_a_hidden_folder_of_the_project_is_not_committed_as_deleted(world, confined):
    world.sh("mkdir secret && echo PLAN > secret/plan && git add . && git commit -qm plan")
    _, failed = play(
        world, confined(hidden=["secret"]), "cat secret/plan", "echo more >> README.md; git commit -qam more"
    )
    assert "cat secret/plan" in failed and world.sh("git show HEAD:secret/plan") == "PLAN\n"


def test_a_project_in_a_closed_folder_is_writable_and_linked_dotfiles_are_not(world, confined):
    world.sh("mkdir -p ~/.config/nvim ~/.mydots && echo a > ~/.mydots/rc && ln -s .mydots/rc ~/.zshrc")
    world.repo = world.repo.rename(world.home / ".config/nvim/plugin")
    assert list(play(world, confined(), COMMIT, "echo junk >> ~/.zshrc")[1]) == ["echo junk >> ~/.zshrc"]


def test_an_agent_that_cannot_make_its_state_folder_fails_with_the_path_to_allow(world, confined):
    world.settings["backends"]["scripted"] = {"command": "sh", "args": ["-c", "mkdir ~/.newagent"]}
    leader = confined()
    report = leader.wait(*leader.delegate({"writer": True}).ids).text
    assert f"writers.writable): writing {world.home}/.newagent" in report


@pytest.fixture(params=["ssh", "openpgp"])
def signs(request, world):
    """The user signs every commit, with a key that no agent has loaded."""
    if request.param == "ssh":
        needs("ssh-keygen")
        world.sh("mkdir -p ~/.ssh && ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/signing")
        world.sh("""echo "check@example.invalid $(cat ~/.ssh/signing.pub)" > ~/.ssh/allowed_signers""")
        world.sh("git config --global user.signingKey ~/.ssh/signing.pub")
        world.sh("git config --global gpg.ssh.allowedSignersFile ~/.ssh/allowed_signers")
    else:
        needs("gpg")
        world.sh("gpg -q --batch --passphrase '' --quick-gen-key 'Check <check@example.invalid>' ed25519")
        world.sh("gpg --check-trustdb && gpgconf --kill gpg-agent")
    world.sh(f"git config --global gpg.format {request.param} && git config --global commit.gpgSign true")
    yield
    world.run("sh", "-c", "gpgconf --kill gpg-agent")


@pytest.mark.slow
@pytest.mark.parametrize("isolated", [False, True])
def test_commits_are_signed_with_a_key_that_the_writer_cannot_read(world, confined, signs, isolated):
    read = "cat ~/.ssh/signing || cat ~/.gnupg/private-keys-v1.d/*"
    work = [COMMIT, "git tag -s v1 -m first", "git verify-commit HEAD"]
    report, failed = play(world, confined(), *work, read, isolated=isolated)
    assert list(failed) == [read], failed
    assert world.sh("git verify-tag v1 && git log -1 --format='%s %G?'") == "made G\n" and "made" in report


def test_status_and_doctor_say_what_is_in_force(world, confined, kind):
    status = confined(writable=["~/shared"], hidden=["~/other"]).person("status")
    said = f"confined by {kind}; may also write ~/shared; may not read ~/other"
    assert f"Writers: {said}" in status.text and status.data["writerBounds"]["sandbox"] == kind
    checks = json.loads(world.run("neta", "doctor", "--json").stdout)["checks"]
    assert {"subject": "writers", "verdict": "ok", "detail": said} in checks


@pytest.mark.parametrize(("confine", "why"), [(True, "no sandbox works"), (False, "is off"), (None, "is off")])
def test_where_there_are_no_bounds_nothing_claims_any(world, lead, monkeypatch, confine, why):
    if confine:
        monkeypatch.setattr("neta.hub.opening.detect", lambda: Sandbox("none"))
    world.settings["writers"] = {"confine": confine}
    world.save_settings()
    status = (leader := lead()).person("status")
    assert why in status.text and status.data["writerBounds"] is None
    assert not play(world, leader, "touch ~/free")[1] and "bounds" not in world.events("prompt")[0]["text"]
