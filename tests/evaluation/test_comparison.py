import base64
import inspect
import io
import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from mattekit.core.errors import MattekitError
from mattekit.evaluation import evaluate
from mattekit.evaluation.bootstrap import compute_bootstrap_interval
from support import (
    composite_colours,
    load_image,
    make_disc_matte,
    make_exact_trimap,
    quantize_matte,
    save_image,
    write_colour_key_model,
    write_cutouts,
    write_external_model,
)

MATTES = {f"m{index}": make_disc_matte(64, 80, 8, 0.2 + 0.04 * index) for index in range(3)}


def write_test_set(root, photos="image", mattes="alpha", trimaps=None, suffix=".png"):
    """The red channel of each photo is its matte, so the key model's errors are known."""
    for name, alpha in MATTES.items():
        save_image(Path(root, photos, f"{name}.png"), composite_colours(alpha))
        save_image(Path(root, mattes, name + suffix), quantize_matte(alpha))
        if trimaps:
            save_image(Path(root, trimaps, f"{name}.png"), make_exact_trimap(alpha))
    return root


def write_shifted_mattes(directory, shifts):
    for (name, alpha), shift in zip(MATTES.items(), shifts, strict=True):
        save_image(Path(directory, f"{name}.png"), quantize_matte(np.roll(alpha, shift, 1)))
    return directory


@pytest.fixture
def trimap_model(tmp_path):
    return write_colour_key_model(tmp_path / "exact.onnx", ("image", "trimap"))


def run_eval_json(cli, *arguments):
    result = cli("eval", *arguments, "--json")
    assert result.code == 0, result.err
    return json.loads(result.out)


def test_model_scores_equal_scores_of_its_cutouts(cli, key_model):
    write_test_set("set")
    cli("cutout", "set/image", "-o", "cut", "--model", key_model, "--quality", "fast")
    model, directory = run_eval_json(cli, "--model", key_model, "cut", "set")["methods"]
    assert (model["name"], directory["name"]) == (str(key_model), "cut")
    assert 0 < model["mean"]["mad"] < 0.02
    assert model["images"] == directory["images"]
    assert directory["difference"]["sad"] == {"mean": 0, "low": 0, "high": 0}


def test_eval_compares_external_and_native_models(cli, cli_error, key_model):
    write_test_set("set")
    for name, alpha in MATTES.items():
        save_image(
            Path(f"set/image/{name}.png"), composite_colours(alpha, np.full(3, 255), np.zeros(3))
        )
    models = ("--model", key_model, "--model", write_external_model("other.onnx"))
    assert "--model-input" in cli_error("eval", *models, "set")
    native, other = run_eval_json(cli, *models, "set", "--model-input", "signed")["methods"]
    assert native["mean"]["mad"] < other["mean"]["mad"] < 0.05


def test_eval_compares_directories_with_baseline(cli):
    directories = (
        write_shifted_mattes("a", (1, 1, 1)),
        write_shifted_mattes("b", (3, 5, 9)),
        write_shifted_mattes("c", (0, 2, 1)),
    )
    a, b, c = run_eval_json(cli, *directories, write_shifted_mattes("truth", (0, 0, 0)))["methods"]
    assert a["difference"] is None
    assert a["images"] == run_eval_json(cli, "a", "truth")["images"]
    worse_difference, mixed_difference = b["difference"]["sad"], c["difference"]["sad"]
    assert worse_difference["mean"] == pytest.approx(b["mean"]["sad"] - a["mean"]["sad"])
    assert 0 < worse_difference["low"] < worse_difference["mean"] < worse_difference["high"]
    assert mixed_difference["low"] < 0 < mixed_difference["high"]
    lines = cli("eval", *directories, "truth").out.splitlines()
    assert len(lines) == 2 + 5 * 3
    expected_row = f"{b['mean']['sad']:.3f} " + "{mean:+.3f} {low:+.3f} to {high:+.3f}".format(
        **worse_difference
    )
    assert " ".join(lines[3].split()) == f"b {expected_row}"
    assert str(evaluate("truth", predictions=directories)).splitlines() == lines


def test_bootstrap_matches_scipy_and_ignores_duplicates():
    values = np.random.default_rng(1).exponential(size=(40, 1))
    expected = stats.bootstrap(values.T, np.mean, method="percentile", random_state=0)
    interval = compute_bootstrap_interval(values, range(40))
    np.testing.assert_allclose(interval[:, 0], expected.confidence_interval, rtol=0.02)
    repeated = compute_bootstrap_interval(values.repeat(5, 0), np.arange(200) // 5)
    np.testing.assert_allclose(repeated, interval)
    assert compute_bootstrap_interval(values[:1], [0]) is None


@pytest.mark.parametrize(
    ("root", "split_directory", "directories"),
    [
        ("AIM-500", "AIM-500", ("original", "mask", "trimap")),
        ("AM-2k", "AM-2k/validation", ("original", "mask", "trimap")),
        ("P3M-500-NP", "P3M-500-NP", ("original_image", "mask", "trimap")),
        ("download", "download/Combined_Dataset/Test_set", ("merged", "alpha_copy", "trimaps")),
        (
            "a",
            "a",
            ("input_training_lowres", "gt_training_lowres", "trimap_training_lowres/Trimap1"),
        ),
    ],
)
def test_eval_finds_test_split_and_trimaps_of_known_layout(
    cli, trimap_model, root, split_directory, directories
):
    write_test_set(split_directory, *directories)
    if root != split_directory:
        save_image(
            Path(split_directory).parent / "train/image/other.png",
            composite_colours(make_disc_matte()),
        )
        save_image(
            Path(split_directory).parent / "train/alpha/other.png",
            quantize_matte(make_disc_matte()),
        )
    result = run_eval_json(cli, "--model", trimap_model, root)
    assert (result["protocol"], result["count"], result["mean"]["sad"]) == ("unknown", 3, 0)
    assert "notes" not in result


def test_composites_are_resampled_by_shared_matte(cli, trimap_model):
    for name, alpha in MATTES.items():
        save_image(Path(f"set/alpha/fg_{name}.png"), quantize_matte(alpha))
        for index in range(2):
            save_image(Path(f"set/merged/fg_{name}_{index}.png"), composite_colours(alpha))
            save_image(Path(f"set/trimaps/fg_{name}_{index}.png"), make_exact_trimap(alpha))
    result = run_eval_json(cli, "--model", trimap_model, "set/trimaps", "set")
    assert (result["count"], result["methods"][0]["mean"]["sad"]) == (6, 0)
    assert result["notes"] == ["Intervals resample the 3 distinct true mattes."]


def test_eval_generates_missing_trimaps(cli, trimap_model):
    result = run_eval_json(
        cli, "--model", trimap_model, write_test_set("PPM-100", "image", "matte", suffix=".jpg")
    )
    assert result["mean"]["mse"] < 1e-4
    assert "Trimaps were made" in result["notes"][0]


def test_report_shows_largest_disagreement_first(cli):
    truth = make_disc_matte(300, 900)
    corrupted = truth.copy()
    corrupted[250:270, 800:820] = 1
    for name, other in (("same", truth), ("unlike", corrupted)):
        save_image(Path(f"set/image/{name}.png"), composite_colours(truth))
        for directory, alpha in (("set/alpha", truth), ("a", truth), ("b&c", other)):
            save_image(Path(directory, f"{name}.png"), quantize_matte(alpha))
    assert cli("eval", "a", "b&c", "set", "--report", "r.html").code == 0
    page = Path("r.html").read_text(encoding="utf-8")
    assert page.index("95% interval") < page.index("<h2>unlike") < page.index("<h2>same")
    assert "b&c" not in page
    matches = re.findall(r'alt="(.*?)" src="data:image/png;base64,(.*?)"', page)[:8]
    images = {caption: load_image(io.BytesIO(base64.b64decode(data))) for caption, data in matches}
    assert list(images)[:4] == ["Photo", "Truth", "a: error", "b&amp;c: error"]
    assert images["a: matte, detail"].sum() == 0
    assert images["b&amp;c: matte, detail"].sum() == 400 * 255


def test_eval_reports_invalid_input(cli_error, key_model, tmp_path):
    write_test_set("set"), write_shifted_mattes("a", (1, 1, 1))
    assert "--model" in cli_error("eval", "set")
    assert "a: is named twice" in cli_error("eval", "a", "a", "set")
    assert "nowhere.onnx: no such" in cli_error("eval", "--model", "nowhere.onnx", "set")
    assert "no photos" in cli_error("eval", "--model", key_model, "a")
    assert "mattekit compose" in cli_error(
        "eval", "--model", key_model, write_cutouts(tmp_path / "fg")
    )
    report = ("--report", key_model, "--overwrite")
    assert "is an input" in cli_error("eval", "--model", key_model, "set", *report)
    assert "cannot be written" in cli_error("eval", "a", "set", "--report", "a/m0.png/r.html")
    write_test_set("P3M-10k/train")
    assert "no test part" in cli_error("eval", "a", "P3M-10k")
    write_test_set("P3M-10k/validation/P3M-500-P"), write_test_set("P3M-10k/validation/P3M-500-NP")
    assert "several test sets" in cli_error("eval", "a", "P3M-10k")
    save_image(Path("set/alpha/m1.png"), quantize_matte(make_disc_matte(32, 32)))
    assert "m1.png: is 32×32" in cli_error("eval", "--model", key_model, "set")
    with pytest.raises(MattekitError, match="protocol half"):
        evaluate("set", predictions="a", protocol="half")


@pytest.mark.parametrize("name", inspect.signature(evaluate).parameters)
@pytest.mark.parametrize("value", [1.5, [1.5], b"a"], ids=repr)
def test_evaluate_rejects_wrong_argument_type(name, value):
    with pytest.raises(MattekitError, match=f"^`?{name}(`[^:]*)?: must be"):
        evaluate(**{"truth": "set", "predictions": "a", name: value})


def test_faint_model_output_is_not_read_as_class_mask(tmp_path, key_model):
    image = np.zeros((128, 128, 3), np.uint8)
    image[:, 64:, 0] = 30
    save_image(tmp_path / "set/image/a.png", image)
    save_image(tmp_path / "set/alpha/a.png", np.zeros((128, 128), np.uint8))
    assert evaluate(tmp_path / "set", models=key_model).baseline.mean["mad"] < 0.1
