import json
from pathlib import Path

import numpy as np
import pytest

from support import make_disc_matte, make_exact_trimap, quantize_matte, save_image

TRUTH = make_disc_matte(64, 80)


@pytest.fixture(autouse=True)
def write_matte_directories(tmp_path):
    for name, shift in (("good", 0), ("<img src=x onerror=f()>", 9), ("fair", 2)):
        save_image(tmp_path / "pred" / f"{name}.png", quantize_matte(np.roll(TRUTH, shift, 1)))
        save_image(tmp_path / "truth" / f"{name}.bmp", np.dstack([quantize_matte(TRUTH)] * 3))
        save_image(tmp_path / "trimaps" / f"{name}.png", make_exact_trimap(TRUTH))


def test_json_lists_every_image_and_unweighted_mean(cli):
    result = json.loads(cli("eval", "pred", "truth", "--trimaps", "trimaps", "--json").out)
    assert (result["protocol"], result["count"]) == ("whole", 3)
    assert list(result["mean"]) == [
        *("sad", "mse", "mad", "grad", "conn"),
        *("sad_fg", "sad_bg", "sad_t"),
    ]
    for key, mean in result["mean"].items():
        assert mean == pytest.approx(np.mean([image[key] for image in result["images"]]))
        assert mean > 0


def test_output_names_protocol_and_omits_undefined_metrics(cli):
    out = cli("eval", "pred", "truth", "--trimaps", "trimaps", "--protocol", "unknown").out
    assert out.startswith("Protocol: unknown")
    assert [line.split()[0] for line in out.splitlines()[1:]] == ["SAD", "MSE", "Grad", "Conn"]


def test_size_option_sets_resolution(cli):
    mean = json.loads(
        cli("eval", "pred", "truth", "--trimaps", "trimaps", "--size", 512, "--json").out
    )["mean"]
    assert mean["sad"] / mean["mad"] == pytest.approx(262.144)


@pytest.mark.parametrize("directory", ["pred", "truth", "trimaps"])
def test_error_names_unpaired_file(cli_error, tmp_path, directory):
    save_image(tmp_path / directory / "lonely.png", make_exact_trimap(TRUTH))
    assert "lonely.png: has no file of the same stem" in cli_error(
        "eval", "pred", "truth", "--trimaps", "trimaps"
    )


@pytest.mark.parametrize("extra", [(), ("--size", 32)])
@pytest.mark.parametrize("directory", ["pred", "trimaps"])
def test_error_names_file_of_wrong_size(cli_error, tmp_path, directory, extra):
    save_image(tmp_path / directory / "fair.png", make_exact_trimap(TRUTH).T)
    message = cli_error("eval", "pred", "truth", "--trimaps", "trimaps", *extra)
    assert f"{Path(directory, 'fair.png')}: is 64×80" in message


def test_eval_reports_invalid_arguments(cli_error, tmp_path):
    assert "--trimaps" in cli_error("eval", "pred", "truth", "--protocol", "unknown")
    assert "nowhere" in cli_error("eval", "nowhere", "truth")
    save_image(tmp_path / "pred/good.jpg", make_exact_trimap(TRUTH))
    assert "same stem" in cli_error("eval", "pred", "truth")


def test_report_is_self_contained_and_sorted_worst_first(cli, cli_error):
    assert cli("eval", "pred", "truth", "--report", "r.html").code == 0
    page = Path("r.html").read_text(encoding="utf-8")
    assert page.index("&lt;img src=x") < page.index("<h2>fair") < page.index("<h2>good")
    assert page.count("<img") == page.count('src="data:image/png') == 9
    assert "--overwrite" in cli_error("eval", "pred", "truth", "--report", "r.html")


@pytest.mark.parametrize(("dtype", "class_index"), [("u1", 1), ("u2", 1), ("u1", 15)])
def test_single_class_masks_are_binarised_on_either_side(cli, tmp_path, dtype, class_index):
    save_image(tmp_path / "ones/a.png", (TRUTH > 0.5).astype(dtype) * class_index)
    save_image(tmp_path / "white/a.png", quantize_matte(TRUTH > 0.5))
    for directories in ("ones", "ones"), ("ones", "white"), ("white", "ones"):
        assert json.loads(cli("eval", *directories, "--json").out)["mean"]["sad"] == 0
