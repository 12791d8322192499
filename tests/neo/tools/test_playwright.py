import json
import os
import sys
from pathlib import Path

import pytest

from fixtures.model import call
from fixtures.needs import needs_vendor
from fixtures.neo import configure


@pytest.fixture
def npx(inside):
    """An npx that says how it was called."""
    said = "import json, os, sys; print(json.dumps([sys.argv[1:], os.getcwd(), os.environ.get('OPENAI_API_KEY')]))"
    (inside.root / "bin/npx").write_text(f"#!{sys.executable} -S\n{said}\n")
    (inside.root / "bin/npx").chmod(0o755)


def test_arguments_reach_npx_as_they_are_and_no_shell_sees_them(turn, npx, world):
    tricky = "$(touch a); `touch b` * ~"
    played = turn(
        call("playwright_cli", args=["fill", "e5", tricky]), call("playwright_cli", args=f'fill e5 "{tricky}"')
    )
    expected = [["--yes", "@playwright/cli", "fill", "e5", tricky], str(world.repo), None]
    assert list(map(json.loads, played.results)) == [expected] * 2 and world.sh("git status --short") == ""


def test_the_package_can_be_replaced_and_faulty_arguments_are_named(turn, npx):
    os.environ["NEO_PLAYWRIGHT_CLI_PACKAGE"] = "mine@1"
    good, unclosed, empty = turn(*(call("playwright_cli", args=args) for args in ("close", 'open "x', []))).results
    assert json.loads(good)[0] == ["--yes", "mine@1", "close"] and "as a list" in unclosed and "empty" in empty


def test_it_runs_only_with_approval(turn, npx):
    assert "needs approval" in turn(call("playwright_cli", args="snapshot"), permissions="ask").results[0]


def test_the_skill_is_on_by_default_and_takes_the_tool_with_it(talk, npx):
    talk("one", "/skills playwright-cli off", "two", "/skills playwright-cli", "three")
    offered = [("playwright_cli" in one.tools, "click e15" in one.system) for one in talk.model.requests]
    assert offered == [(True, True), (False, False), (True, True)]


def test_the_official_package_opens_a_page_and_clicks_by_reference(world, models, sites):
    needs_vendor("playwright-cli", "npx", "chromium")
    (world.repo / "node_modules").symlink_to(
        Path(world.which("playwright-cli")).parent.parent
    )  # so npx needs no registry
    options = {"executablePath": world.which("chromium"), "chromiumSandbox": False}
    (world.repo / ".playwright").mkdir()
    settings = {"browser": {"browserName": "chromium", "launchOptions": options}}
    (world.repo / ".playwright/cli.config.json").write_text(json.dumps(settings))
    site = sites({"/": "<button onclick=\"document.title = 'hit'\">Go</button>"})
    model = models(
        {"TASK": [*(call("playwright_cli", args=args) for args in (f"open {site.url}", "click e2", "close")), "ok"]}
    )
    configure(world, model)
    world.run("neo", "run", "TASK", "--yes", seconds=200, env={"npm_config_offline": "true"})
    assert "Page Title: hit" in model.requests[-1].results[1]
