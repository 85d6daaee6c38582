import subprocess
import sys

import pytest

# Root reads any process, so it becomes another user first, which makes it not dumpable until it says otherwise.
POD = """
import ctypes, os, subprocess, sys
from appa.kagent import main

def shows_token():
    program = f"env; cat /proc/{os.getpid()}/environ"
    return b"CANARY" in subprocess.run(program, shell=True, capture_output=True, cwd="/").stdout

if os.getuid() == 0:
    os.setuid(65532)
    ctypes.CDLL(None).prctl(4, ctypes.c_ulong(1))
print(shows_token())
main._serve = lambda *_: print(shows_token())
main.main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="pods run Linux")
def test_the_pods_programs_cannot_read_its_token(monkeypatch):
    monkeypatch.setenv("APPA_TOKEN", "CANARY")
    ran = subprocess.run([sys.executable, "-c", POD], capture_output=True, text=True)
    assert ran.stdout.split() == ["True", "False"], ran.stderr
