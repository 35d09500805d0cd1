"""Archives a study, two adaptions and a label set that a release's own code has written.

Usage, from the repository's root: python tests/stored/make_archive.py VERSION SOURCE_DIRECTORY
SOURCE_DIRECTORY holds that release's `mattekit` package, as `git archive COMMIT src` gives it.
"""

import os
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from releases import (
    FINISHED_ADAPTION_COMMAND,
    INTERRUPTED_ADAPTION_COMMAND,
    LABEL_COMMAND,
    STUDY_COMMAND,
    get_archive_path,
)
from support import write_colour_key_model, write_external_model, write_labelled_set


def filter_member(member):
    """Drops the owner, and the files that name the host or that no resume reads."""
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if Path(member.name).name in ("tensorboard", "preview.png", "plot.png") else member


def make_archive(version, source_directory):
    environment = os.environ | {"PYTHONPATH": os.path.abspath(source_directory)}
    with tempfile.TemporaryDirectory(prefix="mattekit-") as directory:

        def start_command(arguments):
            command = [sys.executable, "-m", "mattekit", *arguments]
            return subprocess.Popen(command, cwd=directory, env=environment)

        write_labelled_set(Path(directory, "people"), 4, size=48)
        write_colour_key_model(Path(directory, "key.onnx"), outputs=("alpha",))
        write_external_model(Path(directory, "external.onnx"), mean=0.7)
        for arguments in (STUDY_COMMAND, FINISHED_ADAPTION_COMMAND, LABEL_COMMAND):
            assert start_command(arguments).wait() == 0
        with start_command(INTERRUPTED_ADAPTION_COMMAND) as process:
            while not Path(directory, "interrupted/training/checkpoint.safetensors").exists():
                assert process.poll() is None
                time.sleep(0.01)
            process.kill()
        with tarfile.open(get_archive_path(version), "w:xz", preset=9) as archive:
            archive.add(directory, ".", filter=filter_member)


if __name__ == "__main__":
    make_archive(*sys.argv[1:])
