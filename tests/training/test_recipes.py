from pathlib import Path

import pytest

from mattekit import MattekitError
from mattekit.cli.assignments import parse_assignments
from mattekit.training.arguments import merge_overrides
from mattekit.training.recipe import Budget
from mattekit.training.recipe_files import list_built_in_recipes, load_recipe
from mattekit.training.schedule import compute_lr_factor

REPOSITORY_RECIPES = sorted((Path(__file__).parents[2] / "recipes").glob("*.toml"))


@pytest.mark.parametrize(
    "name", [*list_built_in_recipes(), *REPOSITORY_RECIPES], ids=lambda name: Path(name).stem
)
def test_recipe_loads_and_learning_rate_decays(name):
    settings = load_recipe(name).optimizer
    assert compute_lr_factor(settings, settings.warmup) == 1
    is_constant = settings.schedule == "step" and not settings.milestones  # GFM and SPKD
    assert is_constant or compute_lr_factor(settings, 0.999) < 0.02


def test_assn_paper_recipe_has_published_schedule():
    recipe = load_recipe("assn-paper")
    rates = [
        recipe.optimizer.rate * compute_lr_factor(recipe.optimizer, epoch / 800)
        for epoch in (0, 99, 100, 799)
    ]
    assert rates == pytest.approx([0.03, 0.03, 0.03 * 0.45, 0.03 * 0.45**7])
    assert recipe.budget == Budget(epochs=800)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bach = 4", "unknown key bach; did you mean batch?"),
        ("[optimiser]", "did you mean optimizer?"),
        ("[data.augment]\npast = 0.1", "unknown key data.augment.past"),
        ("[[data.sets]]\npth = 'x'", "unknown key data.sets.pth"),
        ("[network]\nname = 'assn'\natention = false", "unknown key network.atention"),
        ("[network]\nname = 'asn'", "did you mean assn?"),
        ("[network]\nname = 'assn'\nnorm = 'bn'", "network.norm cannot be 'bn'"),
        ("batch = '4'", "batch must be an integer"),
        ("batch = true", "batch must be an integer"),
        ("[optimizer]\nrate = nan", "must be a number"),
        ("data = 3", "data must be a table"),
        ("[data]\nsize = 100", "data.size"),
        ("[budget]\nsteps = 1\nminutes = -1", "above 0"),
        ("version = 2", "upgrade mattekit"),
        ("version = '1'", "without quotes, not '1'"),
        ("version = 0", "integer from 1"),
        ("version = 1.0", "integer from 1"),
        ("base = 'r.toml'", "its own base"),
        ("batch 4", "is not TOML"),
    ],
)
def test_invalid_recipe_error_names_file_and_cause(tmp_path, text, cause):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(MattekitError) as error:
        load_recipe(tmp_path / "r.toml")
    assert cause in str(error.value)
    assert "r.toml" in str(error.value)


def test_overrides_apply_over_file_and_base(tmp_path):
    text = "base = 'assn-light'\r\nseed = 3\r\n[data]\r\nsets = [{ path = 'mine' }]\r\n"
    (tmp_path / "r.toml").write_bytes(text.encode("utf-8-sig"))
    overrides = parse_assignments(["budget.minutes=2", "network.norm=cir", "optimizer.rate=1e-2"])
    recipe = load_recipe(tmp_path / "r.toml", overrides)
    assert (recipe.seed, recipe.data.size, recipe.optimizer.rate) == (3, 256, 0.01)
    assert (recipe.network["norm"], recipe.network["frozen"]) == ("cir", 2)
    assert recipe.budget == Budget(minutes=2)
    assert Path(recipe.data.root, recipe.data.sets[0].path) == tmp_path / "mine"


@pytest.mark.parametrize(
    ("assignments", "options"),
    [
        (["budget.minutes=2", "budget.epochs=3"], {}),
        (["budget={minutes=2}", "seed=1", "budget.epochs=3"], {}),
        (["budget.epochs=3"], {"budget.minutes": 2.0, "budget.steps": None}),
    ],
)
def test_budget_overrides_combine_and_replace_recipe_budget(assignments, options):
    recipe = load_recipe("assn-light", merge_overrides(parse_assignments(assignments), options))
    assert recipe.budget == Budget(minutes=2, epochs=3)


def test_override_rejects_newer_version():
    with pytest.raises(MattekitError, match="upgrade mattekit"):
        load_recipe("assn-light", {"version": 2})
