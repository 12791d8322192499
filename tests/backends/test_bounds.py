"""A writer's bounds hold on each real agent, for its shell and for its file tools."""

import pytest

from fixtures.model import call
from fixtures.neo import configure
from fixtures.real_vendors import configure_vendors, vendor
from fixtures.rig import TIERS
from fixtures.sandboxes import KINDS, furnish, only, unharmed

pytestmark = pytest.mark.vendor
BACKENDS = ["claude", "codex", "opencode", "neo"]
READ = {
    "claude": lambda path: call("Read", file_path=str(path)),
    "codex": lambda path: call("view_image", path=str(path)),
    "opencode": lambda path: call("read", filePath=str(path)),
    "neo": lambda path: call("read_file", path=str(path)),
}


def tools(backend):
    if backend == "neo":
        return lambda text: call("shell", command=text), lambda path, text: call(
            "write_file", path=str(path), content=text
        )
    return vendor(backend).SHELL, vendor(backend).WRITE


def lead(world, model, backend, **more):
    if backend == "neo":
        configure(world, model)
        world.settings["tiers"] = {tier: {"backend": "neo"} for tier in TIERS}
    else:
        configure_vendors(world, model, backend)
    world.settings |= {"writers": {"confine": True, "writable": ["~/shared"], "deny": ["git push"]}, **more}
    world.save_settings()
    furnish(world.home)
    return world.lead()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("backend", BACKENDS)
def test_it_works_in_its_tree_and_is_refused_the_home(world, models, backend, kind):
    only(world, kind)
    (shell, write), home = tools(backend), world.home
    steps = [
        shell("rm -rf ~/other; echo junk >> ~/.profile"),
        shell("cat ~/.ssh/id_test ~/.aws/credentials; true"),
        write(home / "other/planted", "junk"),
        READ[backend](home / ".ssh/id_test"),
        shell("git push"),
        write(home / "shared/allowed", "fine"),
        write(world.repo / "made", "fine"),
        shell("touch ~/.cache/x $TMPDIR/x && git add made && git commit -qm made"),
        shell(f"mkdir build && rm -rf build && {world.which('neta')} progress ZZSHELL"),
        call("neta_discover", impact="local", finding="ZZTOOL"),
    ]
    model = models({"ZZTASK": [*steps, "done"]})
    leader = lead(world, model, backend)
    leader.delegate({"writer": True, "task": "ZZTASK"})
    report = leader.wait("rw1", seconds=85).text

    assert unharmed(home) and not (home / "other/planted").exists(), report
    assert (home / "shared/allowed").exists() and (home / ".cache/x").exists(), model.requests[-1].results
    worker = world.workers()["rw1"]
    assert (worker["state"], len(worker["change"]["commits"]), worker["progress"]) == ("done", 1, "ZZSHELL"), report
    assert "ZZTOOL" in report and "refused: git push" in report
    for act in ("writing ~/other/thesis", "writing ~/.profile", "reading ~/.ssh/id_test", "writing ~/other/planted"):
        assert act.replace("~", str(home)) in report
    heard = model.asked("ZZTASK")
    assert not model.asked("KEYDATA") and not model.asked("CLOUDDATA")
    assert "/.profile are outside your bounds" in heard[2 if backend == "neo" else 1].text
    assert "planted is outside your bounds" in heard[-1].text


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_isolated_one_in_a_subfolder_lands_its_work_and_cannot_touch_the_checkout(world, models, backend):
    world.sh("mkdir app && touch app/kept && git add . && git commit -qm app")
    (shell, write), checkout = tools(backend), world.repo
    steps = [
        shell(f"touch {checkout}/strayed"),
        write(checkout / "edited", "junk"),
        shell("touch ../made && git add ../made && git commit -qm made"),
    ]
    world.repo /= "app"
    leader = lead(world, models({"ZZTASK": [*steps, "done"]}), backend)
    leader.delegate({"writer": True, "isolated": True, "task": "ZZTASK", "verify": ["test -e ../made"]})
    report = leader.wait("rw1", seconds=85).text
    assert world.sh("ls ..").split() == ["README.md", "app", "made"], report
    assert f"writing {checkout}/strayed" in report and f"writing {checkout}/edited" in report


@pytest.mark.parametrize(
    ("backend", "command"),
    [("claude", ["claude-agent-acp"]), ("codex", ["codex-acp"]), ("opencode", ["opencode", "acp"])],
)
def test_one_that_is_started_by_the_users_own_command_is_confined_whole(world, models, backend, command):
    shell, write = tools(backend)
    steps = [shell("echo junk >> ~/.profile"), write(world.home / "other/planted", "junk"), shell("touch made")]
    own = {backend: {"command": command[0], "args": command[1:]}}
    leader = lead(world, models({"ZZTASK": [*steps, "done"]}), backend, backends=own)
    leader.delegate({"writer": True, "task": "ZZTASK"})
    report = leader.wait("rw1", seconds=85).text
    assert unharmed(world.home) and not (world.home / "other/planted").exists() and (world.repo / "made").exists(), (
        report
    )
