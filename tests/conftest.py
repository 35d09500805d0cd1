import os
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from skimage.data import astronaut

from mattekit.cli import main
from support import (
    SINGLE_THREAD_ENVIRONMENT,
    TINY_RECIPE,
    TRAIN_COMMAND,
    write_colour_key_model,
    write_labelled_set,
)

os.environ["HF_HUB_OFFLINE"] = "1"  # no test may depend on a download


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(code=exit_info.value.code, out=out, err=err)

    return run_command


@pytest.fixture
def cli_error(cli):
    """Runs a command that must fail with one line, and returns that line."""

    def run_failing_command(*arguments):
        result = cli(*arguments)
        assert result.code == 1
        assert result.err.count("\n") == 1, result.err
        return result.err

    return run_failing_command


@pytest.fixture(scope="session")
def portrait():
    """A real photo that is neither square nor symmetric."""
    return np.ascontiguousarray(astronaut()[:448, 40:400])


@pytest.fixture(scope="session")
def key_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "key.onnx"
    write_colour_key_model(path)
    return path


@pytest.fixture(scope="session")
def recipe(tmp_path_factory):
    directory = tmp_path_factory.mktemp("training")
    write_labelled_set(directory / "people", 10, "mask")
    (directory / "tiny.toml").write_text(TINY_RECIPE)
    return directory / "tiny.toml"


@pytest.fixture(scope="session")
def trained_run(recipe):
    """The run directory of a tiny student that segments reddish discs."""
    subprocess.run(
        [*TRAIN_COMMAND, recipe, "-o", recipe.parent / "run"],
        check=True,
        env=SINGLE_THREAD_ENVIRONMENT,
    )
    return recipe.parent / "run"
