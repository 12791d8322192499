"""The rules of a writer's bounds, how a refusal is recognised, and builds within them."""

import os
import sys

import pytest

from fixtures.needs import needs
from fixtures.sandboxes import KINDS, furnish, only
from neta.backends.bounds_hook import objection
from neta.confine.refusals import refused_in
from neta.confine.sandbox import Sandbox
from neta.confine.territory import Territory


def territory(world, **more):
    furnish(world.home)
    return Territory(**{"env": world.env, "root": world.repo, "closed": [world.home / ".neta"], **more})


def within_bounds(world, kind, command):
    sandbox, area = only(world, kind), territory(world)
    area.make_folders(kind)
    return world.run(*sandbox.bound(["sh", "-ec", command], area.bounds()), seconds=80)


@pytest.mark.parametrize(
    ("variable", "value", "path", "access"),
    [
        ("CARGO_HOME", "~/rust", "~/rust/registry", "write"),
        ("XDG_CACHE_HOME", "~", "~/other", "read"),
        ("TMPDIR", "~", "~/other", "read"),
        ("XDG_CONFIG_HOME", "~/settings", "~/settings/git/config", "read"),
        ("XDG_CONFIG_HOME", "~/settings", "~/settings/gcloud/key", "none"),
        ("ZDOTDIR", "~/.cache/shell", "~/.cache/shell/.zshrc", "read"),
        ("KUBECONFIG", "/none:~/clusters/live", "~/clusters/live", "none"),
        ("AWS_SHARED_CREDENTIALS_FILE", os.devnull, os.devnull, "write"),
        ("GIT_CONFIG_GLOBAL", os.devnull, os.devnull, "write"),
    ],
)
def test_the_users_variables_move_the_rules(world, variable, value, path, access):
    world.env[variable] = value.replace("~", str(world.home))
    assert territory(world).bounds().access(path.replace("~", str(world.home))) == access


def test_a_home_that_is_the_project_keeps_its_start_up_files_and_keys(world):
    bounds = territory(world, root=world.home).bounds()
    names = ("other/thesis", ".profile", ".neta/settings.json", ".ssh/id_test")
    assert [bounds.access(str(world.home / name)) for name in names] == ["write", "read", "read", "none"]


def test_the_macos_profile_holds_no_path_and_puts_inner_rules_last(world):
    bounds = territory(world, writable=['~/odd") name']).bounds()
    _, *parameters, _, profile, dashes, command = Sandbox("sandbox-exec", "/x").bound(["ls"], bounds)
    names = {path: name for name, _, path in (word.partition("=") for word in parameters[1::2])}
    expected = [
        ("deny file-write*", "/"),
        ("allow file-write* file-read-data", world.home / ".cache"),
        ("deny file-write*", world.home / ".ssh"),
        ("deny file-write* file-read-data", world.home / ".ssh/id_test"),
        ("allow file-write* file-read-data", world.home / 'odd") name'),
    ]
    places = [profile.index(f'({verdict} (subpath (param "{names[str(path)]}")))') for verdict, path in expected]
    assert places == sorted(places) and str(world.root) not in profile and (dashes, command) == ("--", "ls")


@pytest.mark.parametrize(
    ("command", "output", "refused"),
    [
        ("", "OSError: [Errno 30] Read-only file system: '~/a b'", ["writing ~/a b"]),
        ("", "npm error enoent ENOENT: no such file or directory, mkdir '~/lib'", ["writing ~/lib"]),
        (
            "",
            "error: failed to open: ~/x.toml\n\nCaused by:\n  Read-only file system (os error 30)",
            ["writing ~/x.toml"],
        ),
        ("", "mkdir: cannot create directory \u2018~/new\u2019: Read-only file system", ["writing ~/new"]),
        ("", "cp: cannot open '~/.ssh/id_test' for reading: Permission denied", ["reading ~/.ssh/id_test"]),
        ("cd ~/other && touch a", "touch: cannot touch 'a': Read-only file system", ["writing ~/other/a"]),
        ("", "/bin/bash: line 1: link/a: Read-only file system", ["writing ~/other/a"]),
        ("", "/bin/bash: line 1: ~/other/thesis: Permission denied", []),
        ("", "rm: cannot remove 'README.md': Device or resource busy", []),
        ("", "cat: ~/.ssh/id_test: No such file or directory", []),
    ],
)
def test_a_refusal_is_found_in_each_programs_words(world, command, output, refused):
    home = str(world.home)
    (world.repo / "link").symlink_to(world.home / "other")
    found = refused_in(output.replace("~", home), command, str(world.repo), home, territory(world).bounds(), True)
    assert found == [act.replace("~", home) for act in refused]


@pytest.mark.parametrize(
    ("tool", "fields", "refused"),
    [
        ("NotebookEdit", {"notebook_path": "../home/other/a.ipynb"}, True),
        ("edit", {"filePath": "link/thesis"}, True),
        ("Write", {"file_path": "../home/way-in"}, True),
        ("Write", {"file_path": "../home/.cache-old/file"}, True),
        ("apply_patch", {"patchText": "*** Update File: README.md\r\n*** Move to: ../home/moved\r\n"}, True),
        ("apply_patch", {"command": "*** Add File: notes\n+*** Delete File: ../home/.profile\n"}, False),
        ("Grep", {"pattern": "KEY", "path": "../home"}, True),
        ("Grep", {"pattern": "KEY"}, False),
        ("Read", {"file_path": "../home/.profile"}, False),
    ],
)
def test_a_file_tool_is_held_to_the_same_rules(world, monkeypatch, tool, fields, refused):
    monkeypatch.delenv("NETA_SCRATCH", raising=False)
    (world.repo / "link").symlink_to(world.home / "other")
    (world.home / "way-in").symlink_to(world.repo / "README.md")
    call = {"tool_name": tool, "tool_input": fields, "cwd": str(world.repo)}
    assert bool(objection(territory(world).bounds(), call)) == refused


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_pip_npm_and_a_git_hook_work_in_a_new_home(world, kind):
    needs("npm")
    (world.repo / "lib").mkdir()
    (world.repo / "lib/package.json").write_text('{"name": "lib", "version": "1.0.0"}')
    command = f"""
        {sys.executable} -m venv .venv && .venv/bin/pip cache dir && .venv/bin/pip uninstall -qy pip
        npm pack ./lib && npm init -y && npm install --offline --no-audit ./lib-1.0.0.tgz
        echo 'mktemp && touch ~/.cache/hook-ran' > .git/hooks/pre-commit && chmod +x .git/hooks/pre-commit
        git add lib && git commit -qm lib
    """
    done = within_bounds(world, kind, command)
    assert done.returncode == 0, done.stderr
    assert (world.home / ".npm/_cacache").is_dir() and (world.home / ".cache/hook-ran").exists()


@pytest.mark.parametrize("kind", KINDS)
def test_credentials_inside_the_project_do_not_stop_its_work(world, kind):
    (world.repo / "key.json").write_text("{}")
    world.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(world.repo / "key.json")
    assert within_bounds(world, kind, "echo a > new; git add new; git commit -qm new").returncode == 0
