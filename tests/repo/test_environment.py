"""A worktree runs its own code, whatever in the environment leads to the checkout."""

import os
import subprocess
import sys

import pytest

from neta.repo.environment import own_environment, way_back
from neta.repo.snapshot import snapshot
from neta.repo.worktrees import create

FINDER = """import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, {file!r}) if name == "app" else None
sys.meta_path.append(Finder)
"""


@pytest.fixture
def project(repo):
    repo.path = repo.path.rename(repo.path.with_name("project"))  # a PATH cannot hold a colon
    repo.commit({"src/app.py": "print('checkout')", ".gitignore": ".venv\n__pycache__\nnode_modules\n"})
    return repo


def install(project, place=".venv", style="path"):
    """An editable install with one dependency and one script, and the environment of a shell that activated it."""
    venv = (project.path / place).resolve()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    (site / "dependency.py").write_text("")
    (site / "__editable___app_finder.py").write_text(
        FINDER.format(file=f"{project.path}/src/app.py") if style == "finder" else ""
    )
    (site / "app.pth").write_text(f"{project.path}/src\n" if style == "path" else "import __editable___app_finder\n")
    (venv / "bin/tool").write_text(f"#!{venv}/bin/python\nimport dependency, app\n")
    (venv / "bin/tool").chmod(0o755)
    return {"HOME": os.environ["HOME"], "VIRTUAL_ENV": str(venv), "PATH": f"{venv}/bin:/usr/bin:/bin"}


def worktree_of(project, env, copy=()):
    folder = create(project.path, project.path.parent / "trees/one", "one", copy).folder
    (folder / "src/app.py").write_text("print('worktree')")
    return folder, own_environment(env, project.path, folder, folder, project.path.parent / "python")


def run(command, folder, env):
    return subprocess.check_output(command, shell=True, cwd=folder, env=env, text=True).split()


@pytest.mark.parametrize(
    ("place", "style", "copy"),
    [(".venv", "path", []), (".venv", "finder", []), ("../outside", "path", []), (".venv", "finder", [".venv"])],
)
def test_an_editable_install_imports_the_worktrees_code_with_the_users_packages(project, place, style, copy):
    env = install(project, place, style)
    folder, own = worktree_of(project, env, copy)
    both = "tool; python -c 'import dependency, app'"
    assert (run(both, folder, own.variables), own.doubt) == (["worktree"] * 2, "")
    assert run(both, project.path, env) == ["checkout"] * 2
    (prefix,) = run("python -c 'import sys; print(sys.prefix)'", folder, own.variables)
    assert prefix == own.variables["VIRTUAL_ENV"] != env["VIRTUAL_ENV"]


def test_paths_into_the_checkout_lead_into_the_worktree_unless_only_the_checkout_has_the_file(project):
    top = project.path
    (top / "key").touch()
    env = {
        "PATH": f"{top}/node_modules/.bin:/nowhere",
        "PYTHONPATH": f"{top}/src",
        "ROOT": str(top),
        "KEY": f"{top}/key",
    }
    folder, own = worktree_of(project, env | {"SIBLING": f"{top}-other", "GIT_DIR": f"{top}/.git"})
    expected = {name: value.replace(str(top), str(folder)) for name, value in env.items()}
    expected |= {"KEY": env["KEY"], "SIBLING": f"{top}-other", "GIT_DIR": None}
    assert {name: own.variables.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("set_up", "check", "doubt"),
    [
        ("true", "tool && make test", ""),
        ("true", "cd {top} && make test", "names the checkout"),
        ("ln -s {top}/.venv .venv", "true", ".venv is a link"),
        (
            "mkdir {top}/node_modules; ln -s ../src {top}/node_modules/app; ln -s {top}/node_modules .",
            "true",
            "node_modules is",
        ),
        ("mkdir -p {top}/node_modules/lib; ln -s {top}/node_modules .", "true", ""),
        ("ln -s {top}/.venv/bin/tool ../linked", "CI=1 ../linked", "runs from the checkout"),
    ],
)
def test_a_way_back_that_cannot_be_closed_is_named(project, set_up, check, doubt):
    folder, own = worktree_of(project, install(project))
    project.sh(set_up.format(top=project.path), folder)
    found = way_back([check.format(top=project.path)], own.variables, project.path, folder, snapshot(folder))
    assert doubt in found and bool(found) == bool(doubt)
