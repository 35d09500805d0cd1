"""Directories that earlier releases wrote, and the commands that wrote them."""

import tarfile
from pathlib import Path

RELEASES = ("0.2.0", "0.3.0")
_SETTINGS = ["data.size=64", "batch=2", "machine.device=cpu", "machine.precision=fp32"]
_NETWORK = ["backbone=test_efficientnet", "pretrained=false", "frozen=5", "bottleneck=4"]
_NETWORK += ["semantic=[4,4]", "quarter=[4]", "half=[4]"]
STUDY_COMMAND = [
    *("study", "norms", "-o", "study", "--data=people", "--only=cbr", "--seeds=1", "--steps=2"),
    *(f"--set={setting}" for setting in [*_SETTINGS, "export.size=64"]),
    *(f"--set=network.{setting}" for setting in _NETWORK),
]
_ADAPT_COMMAND = [
    *("adapt", "people/image", "--model=study/runs/assn-light/cbr/seed-0"),
    *(f"--set={setting}" for setting in [*_SETTINGS, "machine.checkpoint_minutes=0"]),
]
INTERRUPTED_ADAPTION_COMMAND = [*_ADAPT_COMMAND, "-o", "interrupted", "--teacher=key.onnx"]
FINISHED_ADAPTION_COMMAND = [
    *(*_ADAPT_COMMAND, "-o", "finished", "--recipe=adapt-paper", "--seed=3"),
    *("--teacher=external.onnx", "--teacher-input=signed", "--teacher-size=64"),
]
LABEL_COMMAND = ["label", "people/image", "--masks=people/alpha", "-o", "labels"]
LABEL_COMMAND += ["--teacher=key.onnx"]


def get_archive_path(version):
    return Path(__file__).parent / "stored" / f"{version}.tar.xz"


def extract_release(version):
    """Extracts the directories of that release into the working directory."""
    with tarfile.open(get_archive_path(version)) as archive:
        archive.extractall()
