import subprocess
import sys

import pytest

OLDER_LIBC = "def refuse(*_, **__): raise NotImplementedError\nos.posix_spawnp = refuse"


@pytest.mark.parametrize("python", ["", OLDER_LIBC], ids=["usual", "older-libc"])
def test_a_program_gets_a_session_its_environment_and_default_signals_and_its_exit_is_left_to_us(python):
    probe = 'echo "$GIVEN" $(($(cut -d" " -f6 /proc/$$/stat) == $$)); sh -c "kill -PIPE \\$\\$"; echo $?; exit 7'
    code = f"""
import os, subprocess
from neta.confine.keeper import spawn
{python}
pid = spawn(["sh", "-c", {probe!r}], {{"GIVEN": "here", "PATH": os.defpath}})
os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
subprocess.run(["true"])
print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "here 1\n141\n7\n"


def test_as_on_a_mac_an_orphan_in_a_process_group_of_its_own_is_still_ended(tmp_path):
    """With no adoption and no /proc, and with nothing in its environment to tell it by."""
    code = f"""
import os
from neta.confine import keeper
keeper.adopt_orphans, os.path.exists = lambda: False, lambda path: False
kept = keeper.Keeper(os.pipe()[1])
kept.start(["bash", "-c", "set -m; sleep 30 & echo $! > pid"], {{"PATH": os.defpath}}, {str(tmp_path)!r}, False)
os.waitpid(kept.child, 0)
orphan = int(open({str(tmp_path / "pid")!r}).read())
assert os.getpgid(orphan) == orphan and orphan in kept.tree() and kept.end(0)
assert orphan not in [pid for pid, _, _ in keeper.processes()]
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
