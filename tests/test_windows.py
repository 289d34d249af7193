"""The Python API and scoring work without the modules and functions that Windows lacks."""

import subprocess
import sys

import pytest

from tests.pipeline.projects import Folder

PROGRAM = """
import os, signal, sys

for module in ("fcntl", "resource", "pwd", "grp", "termios", "tty", "pty", "syslog"):
    sys.modules[module] = None
for name in ("killpg", "setsid", "chown", "sched_getaffinity"):
    vars(os).pop(name, None)
del signal.SIGHUP, signal.SIGKILL

import pandas as pd
import liftgate
from liftgate.cli import main

for name in liftgate.__all__:
    getattr(liftgate, name)
log = pd.read_csv("data/raw/log.csv")
roles = {"treatment": "arm", "control": "none", "outcome": "y", "features": ["x", "z"]}
liftgate.learn(liftgate.Experiment.from_frame(log, **roles), method="two_model").policy.save("own")
assert liftgate.Policy.load("own").assign(log).nunique() > 1
sys.argv[1:] = ["score", "data/raw/log.csv", "--output", "scored.csv"]
main()
"""


@pytest.mark.slow
def test_learning_and_scoring_need_nothing_that_windows_lacks(tmp_path):
    folder = Folder.make(tmp_path)
    folder.run_stages()
    command = [sys.executable, "-c", PROGRAM]
    finished = subprocess.run(command, cwd=folder.root, capture_output=True, text=True)
    assert "Scored 6,000 rows" in finished.stdout, finished.stderr
