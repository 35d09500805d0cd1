import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mattekit import Matter
from mattekit.studies import STUDIES
from mattekit.studies.plan import StudyRequest, find_test_sets, make_recipe, plan_cells
from mattekit.studies.record import load_protocol
from mattekit.studies.report import classify_difference
from mattekit.training import loop
from mattekit.training.dataset import TrainingDataset
from mattekit.training.recipe import Budget
from mattekit.training.run import RunDirectory, flatten_recipe
from mattekit.training.schedule import compute_lr_factor
from releases import RELEASES, STUDY_COMMAND, extract_release
from support import load_image, save_image, write_backgrounds, write_cutouts, write_labelled_set

TINY_SETTINGS = ["data.size=64", "batch=2", "export.size=64", "network.pretrained=false"]
TINY_SETTINGS += ["machine.device=cpu", "machine.precision=fp32"]
SMALL_BACKBONE_OPTIONS = ["--set=network.backbone=test_efficientnet", "--set=network.frozen=0"]
ROWS = {  # of the longer grids, the rows that differ most
    "pool": ["dim on 100%", "triplet on 25%"],
    "portrait-networks": ["assn-light", "mgm", "spkd"],
    "norms": ["cbr", "cibr", "cbir"],
    "teacher-parts": ["fbnet", "fbnet mobilenet attention cibr"],
}
VARIED_KEYS = {
    "styles": {"data.composed.style"},
    "operators": {"data.composed.operator"},
    "pipeline": {"data.composed.style", "data.composed.augment.enabled"},
    "order": {"data.composed.style", "data.composed.shuffle"},
    "pool": {"data.composed.style", "data.composed.pool"},
    "distillation": {"network.second_backbone"},
    "norms": {"network.norm"},
    "teacher-parts": {
        f"network.{key}" for key in ("backbone", "second_backbone", "attention", "norm")
    },
}


@pytest.fixture
def run_study(cli, tmp_path):
    write_cutouts(tmp_path / "foregrounds", 10)
    write_backgrounds(tmp_path / "backgrounds")
    write_labelled_set(tmp_path / "people", 10)
    write_labelled_set(tmp_path / "a|<b>", 2, size=80)

    def run_command(name, *extra_options, data=None, command=cli):
        data = data or (
            "--foregrounds=foregrounds" if STUDIES[name].is_composed else "--data=people"
        )
        options = [
            "--steps=2",
            "--seeds=1",
            "--test=a|<b>",
            *(f"--set={setting}" for setting in TINY_SETTINGS),
        ]
        return command("study", name, "-o", "out", data, *options, *extra_options)

    return run_command


def read_rows(directory="out"):
    return json.loads(Path(directory, "results.json").read_text())["rows"]


def list_cells(request):
    return [cell for cell, _ in plan_cells(request)]


def make_first_recipe(request, cell):
    return make_recipe(request, load_protocol(request), cell, 0)


@pytest.mark.parametrize("name", STUDIES)
def test_study_writes_table_and_plot(run_study, portrait, name):
    options, data = [f"--only={row}" for row in ROWS.get(name, ())], None
    if name == "adaption":
        save_image(Path("photos/a.png"), portrait[::2, ::2])
        save_image(Path("photos/b.png"), portrait[:200])
        # The bundled student finds no subject in a disc.
        save_image(Path("a|<b>/image/p0.png"), portrait[40:440:5, ::-1][:, :320:4])
        data = "--unlabelled=photos"
    elif name in ("distillation", "norms", "teacher-parts"):
        options += SMALL_BACKBONE_OPTIONS
    result = run_study(name, *options, data=data)
    assert result.code == 0, result.err
    assert result.out == Path("out/table.md").read_text()
    assert r"| a\|\<b\> |" in result.out
    sads = [row["scores"]["a|<b>"][0]["sad"] for row in read_rows()]
    assert len(set(sads)) == len(sads) >= 2
    assert all(f"| {row['variant']} | " in result.out for row in read_rows())
    assert all(f" {sad:.2f} " in result.out for sad in sads)
    assert load_image("out/plot.png").std() > 10


@pytest.mark.parametrize("scale", ["small", "paper"])
@pytest.mark.parametrize("name", STUDIES)
def test_rows_differ_only_in_varied_keys(name, scale):
    inputs = {"foregrounds" if STUDIES[name].is_composed else "data": [Path("x")]}
    if name == "adaption":
        inputs = {"unlabelled": Path("x")} | (inputs if scale == "paper" else {})
    request = StudyRequest(name, Path("out"), scale, **inputs)
    cells = list_cells(request)
    for network in {cell.network for cell in cells}:
        selected = [cell for cell in cells if cell.network == network and cell.variant.is_trained]
        selected = [cell for cell in selected if name != "adaption" or cell.variant.labeller]
        first, *others = (flatten_recipe(make_first_recipe(request, cell)) for cell in selected)
        varied = {key for other in others for key in first if other.get(key) != first[key]}
        if name == "portrait-networks":  # each has its own optimiser and trimaps
            samples = {key for key in varied if key.startswith(("data", "batch", "budget"))}
            assert samples == {"data.composed.augment.trimap", "data.composed.count"}
        else:
            assert varied == VARIED_KEYS.get(name, {"loss.labels", "loss.self_adjusting"})


@pytest.mark.parametrize(
    ("name", "row", "rate", "epochs", "interval", "decay"),
    [
        ("norms", "cbr", 0.03, 800, 100, 0.45),
        ("distillation", "guided student", 0.03, 800, 100, 0.45),
        ("teacher-parts", "fbnet", 0.03, 800, 100, 0.45),
        ("portrait-networks", "assn", 0.06, 800, 80, 0.5),
        ("portrait-networks", "vitae", 0.06, 800, 80, 0.5),
        ("adaption", "none", 0.06, 400, 80, 0.5),
        ("adaption", "teacher", 0.03, 800, 100, 0.45),
    ],
)
def test_paper_scale_uses_published_schedule(name, row, rate, epochs, interval, decay):
    inputs = {"data": [Path("x")], "unlabelled": Path("x") if name == "adaption" else None}
    request = StudyRequest(name, Path("out"), "paper", **inputs)
    cells = [cell for cell in list_cells(request) if cell.variant.name == row]
    assert cells
    for cell in cells:
        recipe = make_first_recipe(request, cell)
        assert recipe.budget == Budget(epochs=epochs)
        assert (recipe.optimizer.rate, recipe.optimizer.backbone_rate) == (rate, rate)
        factors = [compute_lr_factor(recipe.optimizer, epoch / epochs) for epoch in range(epochs)]
        assert factors == pytest.approx([decay ** (epoch // interval) for epoch in range(epochs)])
        overridden = replace(request, overrides={"budget.steps": 5, "optimizer.rate": 0.5})
        recipe = make_first_recipe(overridden, cell)
        assert (recipe.budget, recipe.optimizer.rate) == (Budget(steps=5), 0.5)


@pytest.mark.parametrize("name", ["norms", "distillation", "teacher-parts", "portrait-networks"])
def test_small_scale_uses_published_loss(name):
    request = StudyRequest(name, Path("out"), data=[Path("x")])
    for cell in list_cells(request):
        loss = make_first_recipe(request, cell).loss
        assert (loss.segmentation, loss.edge, loss.alpha, loss.cross_entropy) == (1, 10, 1, 0)


@pytest.mark.parametrize(
    ("release", "loss_weights", "composite_count"),
    [(RELEASES[0], (0.5, 1), 24), (RELEASES[1], (10, 0), 40)],
)
def test_study_of_earlier_release_keeps_its_protocol(cli, release, loss_weights, composite_count):
    extract_release(release)
    expected = read_rows("study")[0]["scores"]["held out"]
    for seed_count in (1, 2):  # the first converts the record, and the second reads the new one
        result = cli(*STUDY_COMMAND, f"--seeds={seed_count}")
        assert result.code == 0, result.err
    assert read_rows("study")[0]["scores"]["held out"][:1] == expected
    assert len({path.name for path in Path("study").rglob("scores-*.json")}) == 1
    runs = [RunDirectory(path.parent) for path in Path("study").rglob("run.json")]
    losses = [run.read_recipe().loss for run in runs]
    assert [(loss.edge, loss.cross_entropy) for loss in losses] == [loss_weights] * 2
    assert "other settings" in cli(*STUDY_COMMAND, "--steps=3").err
    request = StudyRequest("norms", Path("study"), tests=[write_cutouts(Path("test"), 2)])
    cases = find_test_sets(request, 0)["test"].load_cases(load_protocol(request))
    assert len(list(cases)) == composite_count


def test_report_keeps_earlier_rows_and_seeds(run_study, cli_error):
    assert run_study("order", "--only=triplet ordered", "--seeds=2").code == 0
    expected = read_rows()
    result = run_study("order", "--only=triplet shuffled")
    assert [row["variant"] for row in read_rows()] == ["triplet shuffled", "triplet ordered"]
    assert read_rows()[1:] == expected
    assert "Seeds: 1 or 2." in result.out
    write_cutouts(Path("foregrounds"), 11)  # rows of different data must not share a table
    assert "other files" in run_study("order", "--only=quadruplet ordered", command=cli_error)
    assert not Path("out/runs/trimap-light/quadruplet-ordered").exists()


def test_unadapted_student_is_scored_at_export_size(cli, portrait):
    save_image(Path("test/image/a.png"), portrait)
    save_image(Path("test/alpha/a.png"), np.zeros(portrait.shape[:2], np.uint8))
    for size in (96, 320):
        options = ["--only=none", "--seeds=1", "--test=test", f"--set=export.size={size}"]
        assert cli("study", "adaption", "-o", "out", *options).code == 0
        alpha = Matter("student", "fast", subject="people", model_size=size).matte(portrait)
        assert read_rows()[0]["scores"]["test"][0]["mad"] == pytest.approx(alpha.mean(), abs=2e-4)


@pytest.mark.parametrize(
    ("scale", "tests", "fraction"), [("paper", ["t"], 0), ("paper", [], 0.1), ("small", ["t"], 0.1)]
)
@pytest.mark.parametrize(("name", "parameter"), [("styles", "foregrounds"), ("norms", "data")])
def test_paper_scale_with_test_set_holds_nothing_out(name, parameter, scale, tests, fraction):
    request = StudyRequest(name, Path("out"), scale, tests=tests, **{parameter: [Path("x")]})
    recipes = [make_first_recipe(request, cell) for cell in list_cells(request)]
    assert {recipe.data.validation for recipe in recipes} == {fraction}


def test_study_resumes_with_more_seeds(run_study, cli_error, monkeypatch):
    assert "one seed" in run_study("operators").out
    before, trained, train = read_rows(), [], loop.run_training
    monkeypatch.setattr(loop, "run_training", lambda *args: (trained.append(args[1]), train(*args)))
    assert " ± " in run_study("operators", "--seeds=2").out
    assert [directory.name for directory in trained] == ["seed-1"] * 2
    assert read_rows()[0]["scores"]["held out"][:1] == before[0]["scores"]["held out"]
    assert "other settings" in run_study("operators", "--steps=3", command=cli_error)
    assert "other study" in run_study("order", command=cli_error)
    write_cutouts(Path("foregrounds"), 11)
    assert "other files" in run_study("operators").err


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("norms", ["--test=people"], "both trained on and tested on"),
        ("styles", ["--backgrounds=backgrounds", "--test-backgrounds=backgrounds"], "both trained"),
        ("styles", ["--data=people"], "takes no --data"),
        ("adaption", ["--network=gfm"], "needs --unlabelled"),
        ("styles", ["--network=assn"], "--network assn"),
        ("styles", ["--only=triplets"], "did you mean triplet?"),
        ("styles", ["--scale=huge"], "small or paper"),
        ("styles", ["--only=dim", "--set=data.composed.style=gca"], "style: cannot be set"),
        ("norms", ["--set=network={norm='cir'}"], "network.norm: cannot be set"),
        ("adaption", ["--set=loss.labels=0"], "loss.labels: cannot be set"),
        ("distillation", ["--set=teacher=student"], "teacher: cannot be set"),
        ("portrait-networks", ["--set=network.name=gfm"], "network.name: cannot be set"),
        ("styles", ["--set=bach=2"], "unknown key bach"),
    ],
)
def test_invalid_options_are_refused_before_any_run(run_study, cli_error, name, options, cause):
    assert cause in run_study(name, *options, command=cli_error)
    assert not Path("out").exists()


def test_pools_are_nested_and_share_holdout(tmp_path):
    request = StudyRequest("pool", tmp_path, foregrounds=[write_cutouts(tmp_path / "f", 22)])
    datasets = [
        TrainingDataset(make_first_recipe(request, cell), True) for cell in list_cells(request)[::4]
    ]
    whole, half, quarter = (
        {item.name for item in d.composites.pools.foregrounds} for d in datasets
    )
    assert quarter < half < whole
    assert (len(whole), len(half), len(quarter)) == (20, 10, 5)
    assert datasets[0].sources.held_out == datasets[2].sources.held_out


def test_difference_within_interval_is_unclear():
    assert classify_difference([-1.0, -1.1, -0.9]) == "better"
    assert classify_difference([1.0, 1.1, 0.9]) == "worse"
    assert classify_difference([-2.0, -0.2, -0.8]) == "unclear"
    assert classify_difference([0, 0, 0]) == "unclear"
