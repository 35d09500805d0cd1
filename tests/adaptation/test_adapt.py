import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mattekit
from clips import write_clip
from mattekit.adaptation.holdout import mark_holdout
from mattekit.adaptation.job import AdaptionJob, run_adaption
from mattekit.adaptation.pseudo_labels import Labeller
from mattekit.adaptation.teacher_pass import LabelledFrame
from mattekit.adaptation.teachers import Teacher
from mattekit.data.layouts import find_labelled_images
from mattekit.data.loading import load_rgba, load_uncertainty
from mattekit.formats.reading import Photo
from mattekit.matting.coarse import CoarseMatte
from mattekit.networks import catalogue
from mattekit.runtime.bundled import WEIGHTS_DIRECTORY
from mattekit.runtime.description import ModelDescription
from mattekit.training import loop
from mattekit.training.losses.assn import compute_self_adjusting_loss, make_assn_targets
from mattekit.training.weights import read_tensors, save_network
from support import (
    GREEN,
    composite_colours,
    load_image,
    make_disc_matte,
    make_smooth_colours,
    quantize_matte,
    save_image,
    write_colour_key_model,
    write_external_model,
)


def write_shifted_photos(directory, count, seed=0, labelled=False):
    """Writes a domain that the tiny student has not seen: pale discs on dark purple."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        alpha = np.roll(
            make_disc_matte(80, 80, 3, rng.uniform(0.15, 0.25)), rng.integers(-19, 20, 2), (0, 1)
        )
        background = make_smooth_colours(80, 80, rng) * [0.4, 0.1, 0.3] + [60, 0, 30]
        photo = composite_colours(alpha, rng.integers([150, 215, 190], [200, 256, 256]), background)
        save_image(directory / ("image" if labelled else "") / f"s{seed}-{index}.png", photo)
        if labelled:
            save_image(directory / "alpha" / f"s{seed}-{index}.png", quantize_matte(alpha))
    return directory


@pytest.fixture
def run_adapt(cli, trained_run, tmp_path):
    write_external_model(tmp_path / "teacher.onnx")
    settings = ["data.size=64", "batch=4", "machine.precision=fp32", "machine.device=cpu"]
    settings += ["optimizer.rate=1e-2", "optimizer.backbone_rate=5e-3"]

    def run_command(*extra_options, photos="photos"):
        options = ["--model", trained_run, "--teacher", "teacher.onnx", "--teacher-input", "signed"]
        options += ["--teacher-size", 96, *(f"--set={setting}" for setting in settings)]
        return cli("adapt", photos, "-o", "out", *options, *extra_options)

    return run_command


def read_record():
    return json.loads(Path("out/adaption.json").read_text())


def measure_mad(model, directory, quality="fast"):
    matter, photos = (
        mattekit.Matter(model, quality),
        map(load_rgba, find_labelled_images(directory)),
    )
    return np.mean([abs(matter.matte(p[..., :3]) - p[..., 3] / 255).mean() for p in photos])


def test_adapt_learns_new_domain_and_reuses_pseudo_labels(
    run_adapt, trained_run, tmp_path, monkeypatch
):
    write_shifted_photos(tmp_path / "photos", 14)
    unseen = write_shifted_photos(tmp_path / "unseen", 5, 1, True)
    result = run_adapt()
    assert result.code == 0, result.err
    assert "adapted: MAD went from" in result.out
    assert "against the teacher on 2 held-out photos" in result.out
    for quality in ("fast", "balanced", "best"):
        assert measure_mad("out", unseen, quality) < 0.5 * measure_mad(trained_run, unseen, quality)
    held = {photo["key"] for photo in read_record()["photos"] if photo["held"]}
    trained = {path.stem for path in Path("out/lessons").rglob("*.*")}
    assert (len(held), len(trained), held & trained) == (2, 12, set())
    assert Path("out/report.html").read_text().count("<img") == 8

    monkeypatch.setattr(Labeller, "label_photo", lambda *_: pytest.fail("the teacher ran again"))
    assert run_adapt().out == result.out
    assert "was started with other settings" in run_adapt("--seed", 1).err
    assert run_adapt("--overwrite", "--minutes", 0.01).code == 0


def test_starting_model_is_kept_if_better(run_adapt, trained_run, tmp_path):
    """This teacher finds the background of the photos that the student already knows."""
    rng = np.random.default_rng(0)
    for index in range(5):
        alpha = np.roll(make_disc_matte(80, 80, 3, 0.2), rng.integers(-19, 20, 2), (0, 1))
        photo = composite_colours(alpha, np.array([190, 20, 20]), np.array([110, 250, 110]))
        save_image(tmp_path / f"photos/{index}.png", photo)
        if index < 2:
            save_image(tmp_path / f"check/image/{index}.png", photo)
            save_image(tmp_path / f"check/alpha/{index}.png", quantize_matte(alpha))
    result = run_adapt("--check", "check")
    assert result.code == 0
    assert "kept the starting model" in result.out
    assert "against 2 check mattes" in result.out
    for name in ("model.onnx", "model.safetensors"):
        assert Path("out", name).read_bytes() == (trained_run / name).read_bytes()
    verdict = read_record()["verdict"]
    assert verdict["before"] == pytest.approx(
        measure_mad(trained_run, tmp_path / "check"), abs=1e-4
    )
    assert verdict["after"] > verdict["before"]
    assert {photo["name"] for photo in read_record()["photos"]} == {"2.png", "3.png", "4.png"}


def test_photos_without_subject_keep_starting_model(cli, tmp_path):
    rng = np.random.default_rng(0)
    for index in range(3):
        save_image(tmp_path / f"photos/{index}.png", make_smooth_colours(200, 260, rng))
    result = cli("adapt", "photos", "-o", "out")
    assert (result.code, "finds nobody in the 3 photos" in result.out) == (0, True)
    assert Path("out/model.onnx").read_bytes() == (WEIGHTS_DIRECTORY / "student.onnx").read_bytes()


def test_bundled_models_on_near_duplicate_frames(tmp_path, portrait):
    rng, photo, errors = np.random.default_rng(0), portrait[::2, ::2], []
    for index in range(40):
        frame = np.clip(photo + rng.normal(0, 2, photo.shape), 0, 255).astype(np.uint8)
        save_image(tmp_path / f"photos/{index}.jpg", frame)
    (tmp_path / "photos/broken.jpg").write_text("")
    # The clock stands still, and the budget is a day, so only the step limit applies.
    job = AdaptionJob(tmp_path / "photos", tmp_path / "out", 1440, overrides={"batch": 2})
    verdict = run_adaption(job, errors.append, Mock(), clock=lambda: 0)
    assert ["broken.jpg" in str(error) for error in errors] == [True]
    assert "near-duplicates" in verdict.summary
    assert (verdict.count, verdict.steps) == (6, 42)  # a quarter of one group of 24
    mirrored = portrait[:, ::-1]
    trained = mattekit.matte(mirrored, model=tmp_path / "out/training", quality="fast")
    assert np.abs(trained - mattekit.matte(mirrored, quality="fast")).mean() < 0.06


@pytest.mark.parametrize(("minutes", "photo_count"), [(10, 18), (1, 12), (60, 30)])
def test_time_is_divided_between_teacher_and_trainer(
    trained_run, tmp_path, monkeypatch, minutes, photo_count
):
    """Each label takes 10 seconds. The teacher gets 30% of the time, but at least 12 photos."""
    photos, teacher = tmp_path / "photos", write_external_model(tmp_path / "teacher.onnx")
    write_shifted_photos(photos, 30)
    options = {"teacher": str(teacher), "teacher_input": "signed", "teacher_size": 64}
    job = AdaptionJob(photos, tmp_path / "out", minutes, str(trained_run), **options)
    monkeypatch.setattr(loop, "run_training", Mock(side_effect=KeyboardInterrupt))
    on_progress = Mock()
    with pytest.raises(KeyboardInterrupt):
        run_adaption(
            job, Mock(), on_progress, lambda: 10 * len(list(job.output.glob("teacher/alpha/*.png")))
        )
    assert on_progress.call_args.args == (1, f"{photo_count} photos labelled")
    expected_seconds = max(1, 60 * minutes - 10.01 * photo_count - 9)
    assert 60 * loop.run_training.call_args.args[0].budget.minutes == pytest.approx(
        expected_seconds
    )


def test_unreadable_photo_is_reported_and_skipped(run_adapt, tmp_path):
    write_shifted_photos(tmp_path / "photos", 3)
    Path("photos/<broken>.jpg").write_text("")
    result = run_adapt("--minutes", 0.01)
    assert (result.code, result.err.count("<broken>.jpg")) == (1, 1)
    assert "MAD went from" in result.out


@pytest.mark.parametrize(
    ("switch", "terms"),
    [
        ("--no-auxiliary", {"self_adjusting"}),
        ("--no-self-adjusting", {"segmentation", "edge", "alpha"}),
    ],
)
def test_each_adaption_can_be_disabled(run_adapt, trained_run, tmp_path, switch, terms):
    write_shifted_photos(tmp_path / "photos", 3)
    assert run_adapt("--recipe", "adapt-paper", switch).code == 0
    tags = EventAccumulator("out/training/tensorboard").Reload().Tags()["scalars"]
    assert {tag[5:] for tag in tags if tag.startswith("loss/")} == terms | {"total"}
    before, after = (
        read_tensors(Path(run, "model.safetensors"))[0] for run in (trained_run, "out/training")
    )
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    assert changed
    assert not any("running_" in name for name in changed)


def test_dim_photo_reaches_teacher_unchanged():
    rgb, inputs = composite_colours(make_disc_matte(64, 64, 2)) // 6, []

    def predict(photo):
        inputs.append(photo.rgb)
        return CoarseMatte.from_alpha(make_disc_matte(64, 64, 2))

    Labeller(Teacher("spy", {}, "", predict)).label_photo(Photo(rgb))
    np.testing.assert_array_equal(inputs, [rgb])


def test_interrupted_job_resumes(run_adapt, tmp_path, monkeypatch):
    write_shifted_photos(tmp_path / "photos", 3)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop, "export_onnx", interrupt)
        assert run_adapt().code == 130
    assert not Path("out/model.onnx").exists()
    monkeypatch.setattr(Labeller, "label_photo", lambda *_: pytest.fail("the teacher ran again"))
    assert run_adapt().code == 0
    assert Path("out/model.onnx").exists()


def test_invalid_options_are_refused_before_any_work(cli_error, trained_run, tmp_path):
    write_shifted_photos(tmp_path / "photos", 2)
    save_image(tmp_path / "full/mine.png", quantize_matte(make_disc_matte()))
    causes = {
        ("--no-auxiliary", "--no-self-adjusting"): "nothing would be learnt",
        ("--minutes", 0): "above 0",
        ("--model", "trimap"): "needs a trimap",
        ("--model", "teacher"): "ONNX only",
        ("--model", trained_run / "model.onnx"): "cannot be trained",
        ("--check", "photos"): "needs photos beside its mattes",
        ("--set", "los.edge=1"): "did you mean loss?",
        ("-o", "full"): "neither empty nor an adaption",
        ("-o", trained_run, "--model", trained_run, "--overwrite"): "is an input",
    }
    for options, cause in causes.items():
        assert cause in cli_error("adapt", "photos", "-o", "out", *options)
    assert not Path("out").exists()


def test_near_duplicates_are_held_out_together():
    photos = [LabelledFrame(f"{n}.jpg", str(n), n // 3, person=n >= 30) for n in range(90)]
    marked = mark_holdout(photos)
    held, trained = (
        {photo.group for photo in marked if photo.held == flag} for flag in (True, False)
    )
    assert not held & trained
    assert (sum(group >= 10 for group in held), sum(group < 10 for group in held)) == (2, 1)


def test_equation_5_moves_early_outputs_toward_matte():
    alpha = torch.from_numpy(make_disc_matte(64, 64, 4))[None, None].requires_grad_()
    maps = {name: target.detach() for name, target in make_assn_targets(alpha).items()} | {
        "alpha": alpha
    }
    assert compute_self_adjusting_loss(maps) == 0
    shift = torch.tensor(0.1, requires_grad=True)
    loss = compute_self_adjusting_loss(
        maps | {key: maps[key] + shift for key in ("segmentation", "edge")}
    )
    loss.backward()
    assert (loss.item(), shift.grad.item()) == pytest.approx((0.1**2 + 0.1, 2 * 0.1 + 1), abs=1e-5)
    assert alpha.grad is None


def test_fixed_camera_video_gives_distinct_frames(run_adapt, tmp_path):
    background = make_smooth_colours(80, 160, np.random.default_rng(0)) * 0.45
    mattes = [np.roll(make_disc_matte(80, 160, 3, 0.15), 9 * index, 1) for index in range(16)]
    (tmp_path / "photos").mkdir()
    write_clip(
        tmp_path / "photos/camera.mp4",
        [composite_colours(a, 240, background) for a in mattes],
        rate=8,
    )
    assert "of the 16 photos" in run_adapt("--minutes", 0.01).out
    assert read_record()["photos"][0]["name"].startswith("camera.mp4 at ")
    assert len({photo["group"] for photo in read_record()["photos"]}) >= 12


@pytest.mark.parametrize("name", ["gfm", "p3m", "vitae", "mgm"])
def test_baseline_networks_can_be_students(run_adapt, tmp_path, name):
    network = catalogue.build_network(name, pretrained=False)
    description = ModelDescription(
        network=catalogue.resolve_settings({"name": name}), inputs=network.inputs, size=64
    )
    save_network(network, description, start := tmp_path / "start.safetensors", half=True)
    write_shifted_photos(tmp_path / "photos", 3)
    result = run_adapt("--model", start, "--minutes", 0.01, "--set=batch=2")
    assert result.code == 0, result.err
    assert read_record()["verdict"]["steps"] > 0
    assert mattekit.matte("photos/s0-0.png", model="out").shape == (80, 80)
    shutil.rmtree("out")  # it is large


def test_any_subject_is_trained_with_uncertainty_and_recorded(
    cli, trained_run, tmp_path, monkeypatch
):
    """This teacher finds no person in a blue disc, but does find a subject."""
    write_colour_key_model(tmp_path / "two.onnx")
    for index in range(3):
        photo = composite_colours(
            make_disc_matte(96, 96, 2, 0.1 + 0.1 * index), np.array([0, 0, 255]), GREEN
        )
        photo[:, :20, 2] = 128  # a wide area on which it is undecided
        save_image(tmp_path / f"photos/{index}.png", photo)

    assert cli("label", "photos", "-o", "set", "--teacher=two.onnx", "--subject=any").code == 0
    assert load_image("set/alpha/2.png")[48, 48] == 255
    command = ["adapt", "photos", "-o", "out", "--model", trained_run, "--teacher", "two.onnx"]
    assert "finds nobody" in cli(*command).out
    monkeypatch.setattr(loop, "run_training", Mock(side_effect=KeyboardInterrupt))
    assert cli(*command, "--subject", "any").code == 130
    assert loop.run_training.call_args.args[0].optimizer.retain == 0
    samples = find_labelled_images(Path("out/lessons/people"))
    assert len(samples) == 2
    for sample in samples:
        assert load_rgba(sample)[48, 48, 3] == 255
        assert load_uncertainty(sample)[48, [5, 90]].tolist() == [255, 0]
    assert "was started with other subject" in cli(*command).err
