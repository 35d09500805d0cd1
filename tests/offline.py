"""Runs child processes with no network, and with no variable that disables telemetry."""

import os
import shutil
import subprocess


def _find_isolation_command():
    for command in (["unshare", "-n"], ["unshare", "-rn"]):
        if shutil.which("unshare") and not subprocess.run([*command, "true"]).returncode:
            return command
    return []


NO_NETWORK = _find_isolation_command()  # a command prefix; empty if unsupported


def make_clean_environment(home):
    """Returns variables with an empty `home`, and none that disables telemetry, such as `CI`."""
    home.mkdir(parents=True, exist_ok=True)
    inherited_names = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "OMP_NUM_THREADS", "SYSTEMROOT")
    return {name: os.environ[name] for name in inherited_names if name in os.environ} | {
        "HOME": str(home)
    }


def list_files(directory):
    return [path.name for path in directory.rglob("*") if path.is_file()]
