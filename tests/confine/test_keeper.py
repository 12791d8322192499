import subprocess
import sys

import pytest


@pytest.mark.parametrize("start", ["spawn", "fork_and_exec"])
def test_either_way_of_starting_gives_a_session_the_environment_and_default_signals(start):
    probe = 'echo "$GIVEN" $(($(cut -d" " -f6 /proc/$$/stat) == $$)); sh -c "kill -PIPE \\$\\$"; echo $?'
    code = f"""
import os
from neta.confine.keeper import {start}
os.waitpid({start}(["sh", "-c", {probe!r}], {{"GIVEN": "here", "PATH": os.defpath}}), 0)
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "here 1\n141\n"
