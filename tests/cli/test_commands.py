"""doctor, completion and tables."""

import json

from fixtures.needs import needs
from fixtures.panes import coloured, install, without_vendors
from fixtures.terminal import Terminal


def checks(world):
    done = world.run("neta", "doctor", "--json")
    return done.returncode, {check["subject"]: check for check in json.loads(done.stdout)["checks"]}


def test_doctor_passes_a_working_set_up_and_names_each_fault_with_its_cure(world):
    without_vendors(world)
    code, found = checks(world)
    assert (code, found["scripted"]["verdict"], found["claude"]["verdict"]) == (0, "ok", "note")

    install(world, "claude", """#!/bin/sh\necho '9.9.9 {"loggedIn": false}'; exit 1""")
    install(world, "node", "#!/bin/sh\necho v24.0.0")
    install(world, "npx", "#!/bin/sh")
    world.settings["backends"] |= {"claude": {}, "ghost": {"command": "no-such-agent"}}
    world.save_settings()
    done = world.run("neta", "doctor")
    assert done.returncode == 1 and "\x1b" not in done.stdout
    for words in ("'no-such-agent' was not found", "9.9.9 is not logged in. Run: claude auth login", "2 faults"):
        assert words in done.stdout


def test_doctor_still_reports_when_the_settings_are_broken(world):
    (world.home / ".neta/settings.json").write_text('{"mux": ')
    code, found = checks(world)
    assert (code, found["settings"]["verdict"], found["git"]["verdict"]) == (1, "fault", "ok")


def test_bash_completes_commands_workers_and_rooms(world):
    def offered(line):
        words = f"COMP_WORDS=({line}); COMP_CWORD={len(line.split()) - 1}"
        script = f'eval "$(neta completion bash)"; {words}; _neta_completion neta; echo "${{COMPREPLY[@]}}"'
        return world.run("bash", "-c", script).stdout.split()

    assert sorted(offered("neta wa")) == ["wait", "watch"]
    assert offered("neta attach r") == []
    world.lead().delegate({}, {}, team="review")
    assert offered("neta watch r") == ["ro1", "ro2", "review"]


def test_the_widest_table_fits_80_columns_and_honours_no_color(world):
    needs("tmux")
    world.settings["backends"]["scripted"] |= {"modelEnv": "MODEL", "tierModels": {"journeyman": "m" * 40}}
    world.save_settings()
    spent = {"sessionUpdate": "usage_update", "used": 1_234_567, "size": 2_000_000, "cost": {"amount": 123.45}}
    world.script("ro1", ["update", spent], ["say", "ok"])
    leader = world.lead()
    leader.wait(*leader.delegate({"name": "[red]" + "n" * 30, "role": "reviewer", "tier": "journeyman"}).ids)
    screen = Terminal(world, "stty cols 80; NO_COLOR=1 neta workers")
    screen.see("exited with 0")
    row = screen.text().splitlines()[1].rstrip()
    assert len(row) <= 80 and row.startswith("ro1  [red]nnn") and " done " in row and row.endswith("$123.45")
    assert not coloured(screen)
