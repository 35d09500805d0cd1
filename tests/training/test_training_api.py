"""The functions behind the training commands, and custom networks."""

import subprocess
import sys
from unittest.mock import Mock

import pytest
import torch

import mattekit
from mattekit.data import CompositionDataset
from mattekit.networks import catalogue
from support import load_image, write_backgrounds, write_cutouts, write_labelled_set

PLUGIN = """
from dataclasses import dataclass

import torch

import mattekit


@dataclass(frozen=True)
class Settings:
    width: int = 4


class Mine(mattekit.networks.Network):
    def __init__(self, settings):
        super().__init__()
        self.first = torch.nn.Conv2d(3, settings.width, 1)
        self.last = torch.nn.Conv2d(settings.width, 1, 1)

    def predict(self, x):
        return {"alpha": self.last(self.first(x)).sigmoid()}


mattekit.register_network("mine", Mine, Settings())
"""
RECIPE = """
network = { name = "mine", width = 6 }
data = { size = 64, augment = { enabled = false } }
optimizer = { rate = 0.1 }
machine = { device = "cpu", precision = "fp32" }
"""


def test_custom_network_trains_and_files_reference_no_code(cli, tmp_path):
    (tmp_path / "my_plugin.py").write_text(PLUGIN)
    (tmp_path / "mine.toml").write_text(RECIPE)
    write_labelled_set(tmp_path / "people")
    try:
        result = cli(
            "train",
            "mine.toml",
            "-o",
            "run",
            "--data=people",
            "--steps=25",
            "--plugin=my_plugin.py",
        )
        assert result.code == 0, result.err
        options = ("--data=people", "--steps=1", "--set=machine.workers=1")
        result = cli("train", "mine.toml", "-o", "with_workers", *options)
        assert result.code == 0, result.err  # the worker has not run the plugin
        assert mattekit.load_network("run").first.out_channels == 6
    finally:
        catalogue.NETWORKS.pop("mine", None)
    assert not any(b"my_plugin" in file.read_bytes() for file in tmp_path.glob("run/*.*"))
    alpha = mattekit.matte("people/image/p0.png", model="run", quality="fast")
    assert abs(alpha - load_image("people/alpha/p0.png") / 255).mean() < 0.03
    with pytest.raises(mattekit.MattekitError, match="must be registered"):
        mattekit.load_network("run")


def test_train_returns_model_path_and_reports_progress(recipe, tmp_path):
    on_progress = Mock()
    options = {"steps": 2, "overrides": {"batch": 2}, "on_progress": on_progress}
    result = mattekit.train(recipe, tmp_path / "run", **options)
    assert [call.args[0] for call in on_progress.call_args_list] == [0.5, 1]
    assert (result.steps, result.model) == (2, tmp_path / "run/model.onnx")
    assert result.model.is_file()


def test_label_reports_bad_photo_and_continues(key_model, tmp_path):
    photos, errors = write_labelled_set(tmp_path / "people", 2) / "image", []
    (photos / "broken.jpg").write_text("no photo")
    result = mattekit.label(photos, tmp_path / "set", teacher=key_model, on_error=errors.append)
    assert sorted(result.uncertainty) == ["p0", "p1"]
    assert errors == result.errors
    assert "broken.jpg" in str(*errors)


def test_load_network_returns_trained_or_new_module():
    trained = mattekit.load_network("edges")
    new = mattekit.load_network("trimap-light", widths=(8, 8, 8, 8))
    assert isinstance(trained, torch.nn.Module)
    assert not (trained.training or new.training)
    assert new.count_parameters() < trained.count_parameters() / 10


def test_composition_accepts_lists_of_directories(tmp_path):
    directories = [write_cutouts(tmp_path / "a", 2), str(write_cutouts(tmp_path / "b", 3))]
    backgrounds = [write_backgrounds(tmp_path / "c"), tmp_path / "c/bg0.png"]
    pools = CompositionDataset(directories, backgrounds, size=32).pools
    assert (len(pools.foregrounds), len(pools.backgrounds)) == (5, 4)


@pytest.mark.parametrize(
    "call",
    [
        lambda: mattekit.train(3, "run"),
        lambda: mattekit.train("assn", "run", on_progress=3),
        lambda: mattekit.train("assn", "run", data=[3]),
        lambda: mattekit.train("assn", "run", steps="ten"),
        lambda: mattekit.train("assn", "run", overrides=["batch=2"]),
        lambda: mattekit.adapt("photos", "run", minutes="ten"),
        lambda: mattekit.label(None, "set"),
        lambda: mattekit.label("photos", "set", teacher_size="big"),
        lambda: mattekit.load_network(None),
        lambda: mattekit.register_network("mine", dict),
        lambda: CompositionDataset(3),
        lambda: CompositionDataset(synthetic=2, size="64"),
    ],
)
def test_wrong_argument_type_raises_mattekit_error(call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_backgrounds(tmp_path / "photos", 1)
    with pytest.raises(mattekit.MattekitError, match="must be"):
        call()


def test_submodules_load_on_first_use():
    script = """
import sys, mattekit
assert "mattekit.evaluation.metrics" not in sys.modules
assert mattekit.evaluation.score and mattekit.data.CompositionDataset and mattekit.__version__
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
