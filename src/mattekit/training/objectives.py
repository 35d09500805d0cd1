"""Selects the objective that the trainer minimises for a recipe."""

from collections.abc import Callable
from dataclasses import replace

import torch

from mattekit.core.errors import MattekitError
from mattekit.core.validation import require
from mattekit.networks.base import Network
from mattekit.networks.catalogue import NETWORKS, LossName
from mattekit.networks.spkd import Spkd
from mattekit.training.losses import glance_focus, trimap
from mattekit.training.losses.assn import AssnObjective
from mattekit.training.losses.common import Objective
from mattekit.training.losses.generic import compute_generic_loss
from mattekit.training.losses.spkd import SimilarityObjective
from mattekit.training.recipe import LossSettings, Recipe
from mattekit.training.weights import load_network

Factory = Callable[[Recipe, torch.device], Objective]


def make_objective(recipe: Recipe, device: torch.device) -> Objective:
    """Returns the loss function of `recipe`, with any teacher loaded on `device`."""
    return _FACTORIES[_get_loss_name(recipe)](recipe, device)


def needs_trimaps(recipe: Recipe) -> bool:
    """Returns whether the recipe's network or loss uses trimaps."""
    has_trimap_input = "trimap" in NETWORKS[recipe.network["name"]].network_class.inputs
    return has_trimap_input or _get_loss_name(recipe) not in ("assn", "generic")


def _get_loss_name(recipe: Recipe) -> LossName:
    spec = NETWORKS[recipe.network["name"]]
    return spec.loss if recipe.loss.own or "trimap" in spec.network_class.inputs else "assn"


def _make_assn_objective(recipe: Recipe, device: torch.device) -> Objective:
    loss, teacher = recipe.loss, _load_teacher(recipe, device)
    require(
        bool(loss.labels or loss.self_adjusting or teacher),
        "loss.labels and loss.self_adjusting are both 0: there is nothing to learn",
    )
    if teacher and len(teacher.inputs) > 1:
        raise MattekitError(f"{recipe.teacher}: needs a {teacher.inputs[1]}, so cannot teach")
    return AssnObjective(loss, teacher)


def _make_spkd_objective(recipe: Recipe, device: torch.device) -> Objective:
    if _has_assn_overrides(recipe):
        raise _make_override_error(recipe)
    teacher = _load_teacher(recipe, device)
    require(isinstance(teacher, Spkd | None), f"{recipe.teacher}: is not a run of spkd-teacher")
    return SimilarityObjective(teacher, recipe.loss.similarities)


def _make_factory(objective: Objective) -> Factory:
    """Returns the factory of a loss that has neither settings nor a teacher."""

    def get_objective(recipe: Recipe, device: torch.device) -> Objective:
        if _has_assn_overrides(recipe) or recipe.teacher:
            raise _make_override_error(recipe)
        return objective

    return get_objective


_FACTORIES: dict[LossName, Factory] = {
    "assn": _make_assn_objective,
    "spkd": _make_spkd_objective,
    "generic": _make_factory(compute_generic_loss),
    "gfm": _make_factory(glance_focus.compute_gfm_loss),
    "p3m": _make_factory(glance_focus.compute_p3m_loss),
    "indexnet": _make_factory(trimap.compute_indexnet_loss),
    "gca": _make_factory(trimap.compute_gca_loss),
    "a2u": _make_factory(trimap.compute_a2u_loss),
    "progressive": _make_factory(trimap.compute_progressive_loss),
    "trimap-light": _make_factory(trimap.compute_trimap_light_loss),
}


def _load_teacher(recipe: Recipe, device: torch.device) -> Network | None:
    return load_network(recipe.teacher)[0].to(device) if recipe.teacher else None


def _has_assn_overrides(recipe: Recipe) -> bool:
    return replace(recipe.loss, similarities=LossSettings.similarities) != LossSettings()


def _make_override_error(recipe: Recipe) -> MattekitError:
    name = recipe.network["name"]
    hint = "" if "trimap" in NETWORKS[name].network_class.inputs else ", or set loss.own=false"
    return MattekitError(f"{name} has its own loss; [loss] and teacher apply to ASSN only{hint}")
