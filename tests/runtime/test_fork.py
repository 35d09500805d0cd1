import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

PROGRAM = """
import gc, multiprocessing, os, signal, sys
import numpy as np
import mattekit

photo = np.random.default_rng(0).integers(0, 256, (600, 800, 3), np.uint8)
matter = mattekit.Matter(sys.argv[1], "fast", threads=2)
expected = matter.matte(photo)

def matches_parent(_=None):
    signal.alarm(60)
    return np.array_equal(matter.matte(photo), expected)

def run_in_child(function):
    if not (child := os.fork()):
        signal.alarm(60)  # ends a child that hangs
        sys.exit(0 if function() else 1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0

def delete_matter():
    del globals()["matter"]
    gc.collect()
    return True

print("exits", run_in_child(lambda: True))
print("drops", run_in_child(delete_matter))
print("mattes", run_in_child(matches_parent))
print("forks again", run_in_child(lambda: matches_parent() and run_in_child(matches_parent)))
with multiprocessing.get_context("fork").Pool(2) as pool:
    print("pool", all(pool.map(matches_parent, range(3))))
print("parent", matches_parent())
"""


def test_forked_child_runs_model_and_exits(key_model):
    command = [sys.executable, "-u", "-c", PROGRAM, key_model]
    process = subprocess.run(command, capture_output=True, text=True, timeout=400)
    assert [line.split()[-1] for line in process.stdout.splitlines()] == ["True"] * 6, process
