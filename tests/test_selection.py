"""Which tests a quick run leaves out, and that none can skip in CI."""

import re
import shutil
import sys
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
SAMPLE = """
import pytest
from fixtures import real_vendors
from fixtures.terminal import Terminal

@pytest.fixture
def screen(world): return Terminal(world, "true")
def helper(world): real_vendors.configure_vendors(world, None, "claude")

def test_by_fixture(screen): ...
def test_by_helper(world): helper(world)
def test_by_hub(world): world.lead()
def test_plain(lead): pytest.skip("tmux")
"""


@pytest.fixture
def run_sample(world):
    (world.repo / "tests").mkdir()
    shutil.copytree(CHECKOUT / "fixtures", world.repo / "fixtures")
    shutil.copy(CHECKOUT / "tests/conftest.py", world.repo / "tests")
    (world.repo / "tests/test_sample.py").write_text(SAMPLE)
    (world.repo / "tests/test_absent.py").write_text("import pytest\npytest.importorskip('no_such_module')")

    def run(*arguments, **env):
        env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        return world.run(sys.executable, "-m", "pytest", "-q", *arguments, env=env).stdout

    return run


@pytest.mark.parametrize(
    ("mark", "test"), [("terminal", "test_by_fixture"), ("vendor", "test_by_helper"), ("slow", "test_by_hub")]
)
def test_a_test_is_marked_by_what_it_and_its_fixtures_and_helpers_use(run_sample, mark, test):
    listed = run_sample("--collect-only", "-m", mark, "tests/test_sample.py")
    assert re.findall(r"::(\w+)", listed) == [test]


def test_any_skip_fails_where_skips_are_forbidden(run_sample):
    said = run_sample("-k", "plain", "--continue-on-collection-errors", NETA_TEST_NO_SKIPS="1")
    assert "1 failed" in said and "1 error" in said
