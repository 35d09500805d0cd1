import errno
import functools
import itertools
import json
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mattekit
from mattekit.imaging.arrays import to_uint8
from mattekit.runtime.model import Model
from mattekit.training import export, loop
from mattekit.training.dataset import TrainingDataset
from mattekit.training.hardware import make_accelerator
from mattekit.training.loader import load_batches
from mattekit.training.recipe_files import load_recipe
from mattekit.training.run import TrainingState
from mattekit.training.schedule import clip_gradients
from mattekit.training.validation import load_validation_samples
from mattekit.training.weights import load_network, read_tensors, write_tensors
from support import (
    SINGLE_THREAD_ENVIRONMENT,
    TRAIN_COMMAND,
    composite_colours,
    load_image,
    make_disc_matte,
    make_exact_trimap,
    write_backgrounds,
    write_cutouts,
    write_labelled_set,
)

# Exits without any clean-up, three steps after the last checkpoint.
CRASH_SCRIPT = """
import os
from mattekit.cli import main
from mattekit.training.run import RunDirectory

save_checkpoint = RunDirectory.save_checkpoint

def save_or_exit(self, network, optimizer, state):
    if state.step == 20:
        save_checkpoint(self, network, optimizer, state)
    if state.step == 23:
        os._exit(9)

RunDirectory.save_checkpoint = save_or_exit
main()
"""


@pytest.fixture
def skip_export(monkeypatch):
    """Skips the export, which takes longer than a tiny training run."""
    monkeypatch.setattr(loop, "export_onnx", lambda *arguments: None)
    monkeypatch.setattr(loop, "check_exportable", lambda *arguments: None)


def load_events(run):
    return EventAccumulator(str(run / "tensorboard")).Reload()


def read_state(run):
    return json.loads(read_tensors(Path(run, "checkpoint.safetensors"))[1]["position"])


def make_set_options(*assignments):
    return [f"--set={assignment}" for assignment in assignments]


def have_same_weights(first, second):
    a, b = (read_tensors(Path(run, "model.safetensors"))[0] for run in (first, second))
    return all(torch.equal(a[name], b[name]) for name in a)


def test_run_learns_and_exports_usable_model(trained_run):
    truth = make_disc_matte(90, 90, 4)
    assert np.abs(mattekit.matte(composite_colours(truth), model=trained_run) - truth).mean() < 0.08
    events = load_events(trained_run)
    assert len(events.Scalars("loss/total")) == 60
    assert events.Scalars("validation/mad")[-1].value < 0.08
    assert events.Tags()["images"] == ["validation/preview"]
    assert load_image(trained_run / "preview.png").any()


def test_retain_interpolates_start_weights_once(recipe, trained_run, tmp_path, skip_export):
    overrides = {"start": str(trained_run), "budget.steps": 3, "optimizer.retain": 0.25}
    for _ in range(2):
        loop.run_training(load_recipe(recipe, overrides), tmp_path)
    start, final = (read_tensors(run / "model.safetensors")[0] for run in (trained_run, tmp_path))
    trained = read_tensors(tmp_path / "checkpoint.safetensors")[0]
    assert not have_same_weights(trained_run, tmp_path)
    for name, tensor in final.items():
        if tensor.is_floating_point():
            expected = 0.75 * trained[f"network/{name}"] + 0.25 * start[name]
            torch.testing.assert_close(tensor, expected)


def test_retain_identifies_start_weights_by_digest(recipe, trained_run, tmp_path, skip_export):
    def train(start, retain=0.5):
        overrides = {"start": str(start), "budget.steps": 1, "optimizer.retain": retain}
        loop.run_training(load_recipe(recipe, overrides), tmp_path / "run")
        return read_tensors(tmp_path / "run/model.safetensors")[0]

    start = shutil.copy(trained_run / "model.safetensors", tmp_path / "a.safetensors")
    expected = train(start)
    with pytest.raises(mattekit.MattekitError, match=r"retain = 0\.5, not 0"):
        train(start, 0)
    record = json.loads((record_path := tmp_path / "run/run.json").read_text())
    del record["start_digest"]  # as 0.3.0 stored it
    record_path.write_text(json.dumps(record))
    torch.testing.assert_close(train(start), expected)
    start = start.rename(tmp_path / "moved.safetensors")
    torch.testing.assert_close(train(start), expected)

    tensors, metadata = read_tensors(start)
    write_tensors(start, {name: 2 * tensor for name, tensor in tensors.items()}, metadata)
    with pytest.raises(mattekit.MattekitError, match="started from other weights"):
        train(start)
    record["recipe"]["start"] = str(start)
    record_path.write_text(json.dumps(record))  # without `start_digest` again
    with pytest.raises(mattekit.MattekitError, match="started from other weights"):
        train(start)
    torch.testing.assert_close(read_tensors(tmp_path / "run/model.safetensors")[0], expected)
    checkpoint = read_tensors(tmp_path / "run/checkpoint.safetensors")[0]
    assert all(torch.equal(x, checkpoint[f"network/{name}"]) for name, x in train(start, 0).items())


def test_killed_run_resumes_to_same_weights(recipe, trained_run, tmp_path):
    command = [*TRAIN_COMMAND, recipe, "-o", tmp_path, "--set", "machine.checkpoint_minutes=0"]
    crashing = [sys.executable, "-c", CRASH_SCRIPT, *command[3:]]
    assert subprocess.run(crashing, env=SINGLE_THREAD_ENVIRONMENT).returncode == 9
    assert read_state(tmp_path)["step"] == 20
    subprocess.run(
        [*command, "--set", "machine.workers=1"], check=True, env=SINGLE_THREAD_ENVIRONMENT
    )
    assert have_same_weights(trained_run, tmp_path)
    assert [event.step for event in load_events(tmp_path).Scalars("loss/total")] == [*range(1, 61)]


def test_two_processes_train_one_model(recipe, trained_run, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", f"--master-port={port}"]
    environment = SINGLE_THREAD_ENVIRONMENT | {
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"
    }
    command = [*launch, *TRAIN_COMMAND[1:], recipe, "-o", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=600)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("60 steps") == 1
    assert load_events(tmp_path).Scalars("validation/mad")[-1].value < 0.08
    assert not have_same_weights(trained_run, tmp_path)  # batch norm saw half of each batch


def test_ranks_partition_each_batch(recipe):
    dataset = TrainingDataset(load_recipe(recipe), False)
    batch = next(load_batches(dataset, 7, 0, 1, 0))["image"]
    for rank in range(2):
        assert torch.equal(next(load_batches(dataset, 7, rank, 2, 0))["image"], batch[rank::2])


def test_echo_reuses_each_batch_and_resumes_exactly(recipe):
    def load_sequence(echo_count, first_step, count):
        dataset = TrainingDataset(load_recipe(recipe, {"data.echo": echo_count, "batch": 2}), False)
        return list(itertools.islice(load_batches(dataset, first_step), count))

    plain, echoed = load_sequence(1, 0, 20), load_sequence(2, 0, 40)
    assert torch.equal(echoed[38]["image"], plain[19]["image"])
    assert torch.equal(echoed[39]["alpha"], plain[3]["alpha"].flip(3))
    assert 0 < (echoed[39]["image"] - plain[3]["image"].flip(3)).abs().mean() < 0.2
    for first_step in (5, 37):
        for resumed, expected in zip(
            load_sequence(2, first_step, 3), echoed[first_step:], strict=False
        ):
            assert torch.equal(resumed["image"], expected["image"])


def test_held_out_photos_are_never_trained_on(recipe, trained_run):
    ((name,),) = json.loads((trained_run / "run.json").read_text())["data"]["held_out"]
    dataset = TrainingDataset(load_recipe(recipe), False)
    training_names = {item.name for item in dataset.photos.sets[0].items}
    assert training_names == {f"p{index}" for index in range(10)} - {name}
    assert len(list(load_validation_samples(dataset))) == 1


@pytest.mark.parametrize("with_trimaps", [False, True])
def test_composites_make_up_configured_fraction(recipe, tmp_path, with_trimaps):
    composed = {"foregrounds": [{"path": str(write_cutouts(tmp_path))}], "share": 0.25}
    dataset = TrainingDataset(load_recipe(recipe, {"data.composed": composed}), with_trimaps)
    images = [dataset[index]["image"].tobytes() for index in range(16)]
    assert images[3::4] == [to_uint8(dataset.composites[i]["image"]).tobytes() for i in range(4)]
    del images[3::4]
    assert images == [dataset.photos[index]["image"].tobytes() for index in range(12)]
    assert ("trimap" in next(load_batches(dataset, 0, 0, 1, 0))) == with_trimaps


def test_composites_may_be_wider_than_opencv_channel_limit(recipe):
    overrides = {"data.size": 160, "data.composed": {"synthetic": 2, "share": 1}}
    dataset = TrainingDataset(load_recipe(recipe, overrides), True)
    assert np.abs(dataset[0]["image"] / 255 - dataset.composites[0]["image"]).max() < 0.002


@pytest.mark.parametrize(("leaning", "low", "high"), [(0, 0, 0), (0.5, 8, 22), (1, 30, 30)])
def test_leaning_sets_probability_of_soft_trimaps(recipe, leaning, low, high):
    dataset = TrainingDataset(load_recipe(recipe, {"data.leaning": leaning}), True)
    assert low <= sum(len(np.unique(dataset[index]["trimap"])) > 3 for index in range(30)) <= high


def test_clip_entries_limits_each_gradient_element(recipe):
    settings = load_recipe(recipe, {"optimizer.clip": 0, "optimizer.clip_entries": 2})
    layer = torch.nn.Linear(3, 1, bias=False)
    layer.weight.grad = torch.tensor([[-5.0, 1.0, 3.0]])
    clip_gradients(layer, settings.optimizer, TrainingState(), make_accelerator(settings.machine))
    assert layer.weight.grad.tolist() == [[-2, 1, 2]]


def test_time_budget_stops_run_and_can_be_extended(cli, recipe, skip_export):
    assert cli("train", recipe, "-o", "r", "--minutes", 0.005).code == 0
    first = read_state("r")
    assert first["seconds"] >= 0.3
    assert cli("train", recipe, "-o", "r", "--steps", first["step"] + 2).code == 0
    assert read_state("r")["step"] == first["step"] + 2


def test_teacher_and_start_options_take_effect(cli, recipe, trained_run, skip_export):
    options = (
        "--steps=2",
        "--set=optimizer.rate=0",
        "--teacher",
        trained_run,
        "--start",
        trained_run,
    )
    assert cli("train", recipe, "-o", "r", *options).code == 0
    assert load_events(Path("r")).Scalars("loss/teacher_alpha")[0].value > 0
    before, after = (dict(load_network(run)[0].named_parameters()) for run in (trained_run, "r"))
    assert all(torch.equal(before[name], after[name]) for name in before)


def test_bundled_student_can_be_fine_tuned(cli, recipe, skip_export):
    people = recipe.parent / "people"
    data_options = ("--images", people / "image", "--labels", people / "mask")
    options = make_set_options("data.size=64", "machine.precision=fp32")
    options += ["--start=student", "--steps=1", "--device=cpu"]
    assert "1 steps" in cli("train", "assn-light", "-o", "r", *data_options, *options).out


def test_bfloat16_training_reduces_loss(cli, recipe, skip_export):
    assert (
        cli("train", recipe, "-o", "r", "--steps", 25, "--set", "machine.precision=bf16").code == 0
    )
    losses = [event.value for event in load_events(Path("r")).Scalars("loss/alpha")]
    assert losses[-1] < 0.7 * losses[0]


def test_synthetic_recipe_needs_no_data(cli):
    options = make_set_options("data.composed.synthetic=4", "data.size=64", "batch=4")
    assert cli("train", "trimap-light", "-o", "r", "--steps", 3, *options).code == 0
    assert mattekit.matte(
        composite_colours(make_disc_matte()), trimap=make_exact_trimap(make_disc_matte()), model="r"
    ).shape == (128, 128)


def test_adaptive_clipping_and_dropout_survive_a_resume(cli, skip_export, monkeypatch):
    options = make_set_options("data.size=64", "batch=2", "network.pretrained=false")
    options += make_set_options("optimizer.adaptive_clip=true", "machine.checkpoint_minutes=0")
    options += ["--foregrounds", write_cutouts(Path("fg")), "--steps=4", "--device=cpu"]
    options += ["--backgrounds", write_backgrounds(Path("bg"))]
    assert cli("train", "indexnet", "-o", "whole", *options).code == 0
    save = loop.RunDirectory.save_checkpoint

    def save_then_stop(self, network, optimizer, state):
        save(self, network, optimizer, state)
        if state.step == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop.RunDirectory, "save_checkpoint", save_then_stop)
    assert cli("train", "indexnet", "-o", "broken", *options).code != 0
    assert cli("train", "indexnet", "-o", "broken", *options).code == 0
    assert have_same_weights("whole", "broken")
    assert read_state("whole")["gradient_norm"] == read_state("broken")["gradient_norm"] > 0


def test_invalid_arguments_are_rejected_before_writing(cli_error, recipe, trained_run, tmp_path):
    before = (trained_run / "run.json").read_bytes()
    assert "seed = 0, not 1" in cli_error("train", recipe, "-o", trained_run, "--seed", 1)
    assert "other files" in cli_error(
        "train", recipe, "-o", trained_run, "--data", write_labelled_set(tmp_path / "new")
    )
    assert (trained_run / "run.json").read_bytes() == before
    assert "neither empty nor a run" in cli_error("train", recipe, "-o", "new")
    assert "names no data" in cli_error("train", "assn", "-o", "r")
    assert "did you mean assn-light?" in cli_error("train", "assn-lite", "-o", "r")
    assert "contains another network" in cli_error("train", recipe, "-o", "r", "--start", "student")
    (tmp_path / "new/image/p3.png").write_text("x")
    assert "p3.png" in cli_error("train", recipe, "-o", "r", "--data", "new")
    assert not Path("r").exists()


def test_export_writes_one_self_describing_file(cli, cli_error, trained_run):
    assert cli("export", trained_run, "-o", "m.onnx", "--size", 96, "--half").code == 0
    description = Model.load("m.onnx").description
    assert (description.size, description.network["backbone"]) == (96, "test_efficientnet")
    assert description.mean == (0.485, 0.456, 0.406)
    assert os.listdir() == ["m.onnx"]
    assert "--overwrite" in cli_error("export", trained_run, "-o", "m.onnx")
    assert "is an input" in cli_error(
        "export", trained_run, "-o", trained_run / "model.safetensors", "--overwrite"
    )
    Path("page.safetensors").write_text("<html>Sign in</html>")
    assert "page.safetensors: is not" in cli_error("export", "page.safetensors", "-o", "x.onnx")


@pytest.mark.parametrize("name", ["student", "trimap"])
def test_bundled_onnx_and_safetensors_agree(portrait, name):
    network, description = load_network(name)
    inputs = {
        "image": portrait / np.float32(255),
        "trimap": make_exact_trimap(make_disc_matte(448, 360, 40)) // 127 / np.float32(2),
    }
    inputs = {key: inputs[key] for key in description.inputs}
    with torch.no_grad():
        expected = network(
            *(torch.from_numpy(np.atleast_3d(x)).permute(2, 0, 1)[None] for x in inputs.values())
        )
    assert Model.load(name).description == description
    assert np.abs(Model.load(name)(**inputs) - expected["alpha"][0, 0].numpy()).mean() < 2e-3


def test_run_from_version_0_1_resumes(cli, recipe, trained_run, skip_export):
    shutil.copytree(trained_run, "old")
    shutil.copy(Path(__file__).parent / "stored/run-0.1.0.json", "old/run.json")
    assert "62 steps" in cli("train", recipe, "-o", "old", "--steps", 62).out


def test_first_budget_limit_ends_run(cli, recipe, skip_export):
    assert " 3 steps" in cli("train", recipe, "-o", "r", "--set", "budget={steps=3,minutes=9}").out


def test_compiled_network_trains_and_saves(cli, recipe, skip_export, monkeypatch):
    graphs = []

    def backend(graph, inputs):  # the default backend takes minutes
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=backend))
    result = cli("train", recipe, "-o", "r", "--steps", 2, "--set", "machine.compile=true")
    assert (result.code, len(graphs)) == (0, 1)
    assert load_network("r")[0].count_parameters() > 0


def test_muon_run_resumes(cli, recipe, skip_export):
    for steps in (2, 4):
        result = cli("train", recipe, "-o", "r", "--steps", steps, "--set", "optimizer.muon=true")
        assert f"{steps} steps" in result.out


def test_export_failure_is_reported_before_training(cli_error, recipe, monkeypatch):
    def raise_type_error(*arguments, **options):
        raise TypeError("export() got an unexpected keyword argument 'dynamo'")

    export._try_export.cache_clear()
    monkeypatch.setattr(torch.onnx, "export", raise_type_error)
    message = cli_error("train", recipe, "-o", "r")
    assert f"training not started; PyTorch {torch.__version__} cannot export" in message
    assert not Path("r").exists()


def test_library_os_error_is_reported_in_one_line(cli_error, recipe, skip_export, monkeypatch):
    def raise_no_space(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device", "cache")

    monkeypatch.setattr(loop, "make_objective", raise_no_space)
    assert "cache: No space left" in cli_error("train", recipe, "-o", "r")


def test_retain_accepts_start_without_soft_head(recipe, trained_run, tmp_path, skip_export):
    overrides = {"start": str(trained_run), "budget.steps": 1, "optimizer.retain": 0.25}
    loop.run_training(load_recipe(recipe, overrides | {"network.soft_region": True}), tmp_path)
    assert load_network(tmp_path)[0].exports == ("alpha", "soft")
