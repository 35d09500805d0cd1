"""Models that mattekit did not export."""

import pickle
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import mattekit
from clips import write_clip
from mattekit.matting import concurrency
from support import (
    composite_colours,
    load_image,
    make_disc_matte,
    quantize_matte,
    save_image,
    write_external_model,
)

ALPHA = make_disc_matte(120, 200, 8)
PHOTO = composite_colours(ALPHA, np.full(3, 165), np.full(3, 90))
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
OPTIONS = "--model=m.onnx", "--model-input=signed", "--quality=fast"


@pytest.fixture(autouse=True)
def forbid_bundled_models(monkeypatch):
    monkeypatch.setattr(
        "mattekit.runtime.model._load_cached_model", lambda name, *_: pytest.fail(name)
    )


@pytest.fixture
def model_calls(monkeypatch):
    """The input height and width, and the start and end times, of each call of a network."""
    calls, run = [], onnxruntime.InferenceSession.run

    def record_call(session, outputs, feed):
        start = time.monotonic()
        time.sleep(0.02)
        calls.append((feed["x0"].shape[2:], start, time.monotonic()))
        return run(session, outputs, feed)

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", record_call)
    return calls


def scale_output(path, factor):
    model = onnx.load(path)
    model.graph.node[-1].output[0] = "unscaled"
    model.graph.node.append(onnx.helper.make_node("Mul", ["unscaled", "factor"], ["matte"]))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([factor]), "factor"))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("model_input", "model_output", "settings"),
    [
        ("signed", "probability", {}),
        ("centred", "probability", {"std": 1, "shape": (1, 3, 96, 96)}),
        ("imagenet", "logits", {**IMAGENET, "shape": (1, 3, 128, 128), "logits": True}),
    ],
    ids=["like MODNet", "like IS-Net", "like BiRefNet"],
)
def test_external_model_runs_alone_at_fast(tmp_path, model_input, model_output, settings):
    path = write_external_model(tmp_path / "m.onnx", **settings)
    matter = mattekit.Matter(path, "fast", model_input=model_input, model_output=model_output)
    alpha = matter.matte(PHOTO)
    assert np.abs(alpha - ALPHA).mean() < 0.02
    assert not alpha[:10].any()
    assert matter.matte(PHOTO, box=(90, 50, 20, 20))[50:70, 90:110].min() > 0.999
    with pytest.warns(mattekit.EmptyResultWarning, match="no subject"):
        assert not matter.matte(PHOTO * 0).any()
    content = pickle.dumps(matter)
    path.unlink()
    assert np.array_equal(pickle.loads(content).matte(PHOTO), alpha)


@pytest.mark.parametrize("command", ["cutout a.png", "cutout a.mp4", "serve --port=0"])
def test_model_input_is_required(cli_error, tmp_path, command):
    save_image(tmp_path / "a.png", PHOTO), write_external_model(tmp_path / "m.onnx")
    write_clip("a.mp4", [PHOTO])
    assert "set --model-input to imagenet" in cli_error(*command.split(), "--model=m.onnx")


@pytest.mark.parametrize(
    ("factor", "logits", "model_output"), [(255, False, "bytes"), (1, True, "logits")]
)
def test_output_outside_range_names_model_output(tmp_path, factor, logits, model_output):
    path = scale_output(write_external_model(tmp_path / "m.onnx", logits=logits), factor)
    options = {"model": path, "quality": "fast", "model_input": "signed"}
    with pytest.raises(mattekit.MattekitError, match="outside 0 to 1; set `model_output`"):
        mattekit.matte(PHOTO, **options)
    alpha = mattekit.matte(PHOTO, model_output=model_output, **options)
    assert np.abs(alpha - ALPHA).mean() < 0.02


@pytest.mark.parametrize(
    ("size", "expected"),
    [(None, (384, 672)), (128, (96, 160)), ("256x256", (256, 256)), ("short:512", (512, 832))],
)
def test_model_size_sets_input_shape(tmp_path, model_calls, size, expected):
    path = write_external_model(tmp_path / "m.onnx")
    alpha = mattekit.matte(PHOTO, model=path, quality="fast", model_input="signed", model_size=size)
    assert [shape for shape, *_ in model_calls] == [expected]
    assert np.abs(alpha - ALPHA).mean() < 0.02


@pytest.mark.parametrize("size", ["16", "64x96", "short:64x64", "large", 5000, 64.0, True])
def test_invalid_model_size_is_rejected(size):
    with pytest.raises(mattekit.MattekitError, match="must be N, NxN or short:N"):
        mattekit.Matter(model_size=size)


def test_eval_applies_model_size_and_output(cli, tmp_path, model_calls):
    write_external_model(tmp_path / "m.onnx", logits=True)
    save_image(tmp_path / "set/image/a.png", PHOTO)
    save_image(tmp_path / "set/alpha/a.png", quantize_matte(ALPHA))
    assert cli("eval", "set", *OPTIONS, "--model-size=64x64", "--model-output=logits").code == 0
    assert [shape for shape, *_ in model_calls] == [(64, 64)]


def test_external_model_calls_do_not_overlap(tmp_path, monkeypatch, model_calls):
    monkeypatch.setattr(concurrency, "get_cpu_count", lambda: 4)
    path = write_external_model(tmp_path / "m.onnx")
    list(mattekit.Matter(path, "fast", model_input="signed", model_size=32).map([PHOTO] * 4))
    times = [moment for _, *interval in model_calls for moment in interval]
    assert (len(times), times) == (8, sorted(times))


def test_rerun_detects_changed_external_weights(cli, tmp_path):
    save_image(tmp_path / "a.png", PHOTO)
    graphs, statuses = set(), []
    for mean in 0.5, 0.5, 0.6:
        model = onnx.load(write_external_model(tmp_path / "m.onnx", mean=mean))
        Path("m.data").unlink(missing_ok=True)
        onnx.save(model, "m.onnx", save_as_external_data=True, location="m.data", size_threshold=0)
        graphs.add(Path("m.onnx").read_bytes())
        statuses.append(cli("cutout", "a.png", *OPTIONS).code)
    assert (len(graphs), statuses) == (1, [0, 0, 1])


def test_external_model_cuts_out_video(cli, tmp_path):
    write_clip("a.mp4", [PHOTO] * 3)
    write_external_model(tmp_path / "m.onnx", shape=(1, 3, 96, 96))
    assert cli("cutout", "a.mp4", *OPTIONS).code == 0
    assert np.abs(load_image("cutouts/a_000003.png")[..., 3] / 255 - ALPHA).mean() < 0.02
