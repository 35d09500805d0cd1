"""Derives a study's cells, their recipes and its test sets from a request."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mattekit.core.validation import format_suggestion, require
from mattekit.data.image_files import find_images
from mattekit.data.layouts import find_labelled_images, split_holdout
from mattekit.networks import catalogue
from mattekit.studies import STUDIES
from mattekit.studies.grid import ALL_ROWS, Overrides, Protocol, Scale, Study, Variant
from mattekit.studies.scoring import TestSet
from mattekit.training.recipe import Recipe
from mattekit.training.recipe_files import load_recipe

HELD_OUT = "held out"


@dataclass(frozen=True)
class StudyRequest:
    """The options of `mattekit study`; see docs/studies.md."""

    name: str
    output: Path
    scale: Scale = "small"
    seeds: int = 3
    networks: Sequence[str] = ()
    only: Sequence[str] = ()  # variant names; empty for all
    data: Sequence[Path] = ()
    foregrounds: Sequence[Path] = ()
    backgrounds: Path | None = None
    unlabelled: Path | None = None
    tests: Sequence[Path] = ()
    test_backgrounds: Path | None = None
    overrides: Overrides = field(default_factory=dict)

    def __post_init__(self) -> None:
        suggestion = format_suggestion(self.name, STUDIES)
        require(self.name in STUDIES, f"study {self.name}: is unknown; {suggestion}")
        require(self.scale in self.study.settings, f"scale {self.scale}: choose small or paper")
        require(self.seeds >= 1, "`seeds` must be at least 1")
        require("seed" not in self.overrides, "a study sets each run's seed; set `seeds` instead")

    @property
    def study(self) -> Study:
        return STUDIES[self.name]

    @property
    def selected_networks(self) -> Sequence[str]:
        return self.networks or self.study.networks[self.scale]


@dataclass(frozen=True)
class Cell:
    """One variant of one network. It has a run for each seed."""

    network: str
    variant: Variant

    def get_directory(self, output: Path, seed: int) -> Path:
        name = re.sub(r"\W+", "-", self.variant.name).strip("-")
        return output / "runs" / self.network / name / f"seed-{seed}"

    def count_finished_seeds(self, output: Path) -> int:
        """Returns the number of consecutive seeds, from 0, whose run has finished."""
        marker, seed = "model.onnx" if self.variant.is_trained else "", 0
        while (self.get_directory(output, seed) / marker).exists():
            seed += 1
        return seed


def check_overrides(request: StudyRequest) -> None:
    """Refuses an override that the study's rows would ignore, or that would make them equal.

    A key that some rows only switch off, such as a loss's weight, may be set for the others.
    """
    for network in request.selected_networks:
        variants = request.study.list_variants(network, request.scale)
        linked_keys = {key for key in ("start", "teacher") for row in variants if vars(row)[key]}
        linked_keys |= {"network.name" for row in variants if row.recipe != variants[0].recipe}
        for key, value in _flatten_overrides(request.overrides):
            row_values = [row.overrides[key] for row in variants if key in row.overrides]
            if len(row_values) == len(variants):
                is_valid = all(row_value == value for row_value in row_values)
            else:
                is_valid = not row_values or (bool(value) and not any(row_values))
            message = f"{key}: cannot be set, as the rows of {request.name} set it"
            require(is_valid and key not in linked_keys, message)


def _flatten_overrides(overrides: Overrides, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in overrides.items():
        if isinstance(value, Mapping):
            yield from _flatten_overrides(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def plan_cells(request: StudyRequest) -> list[tuple[Cell, int]]:
    """Returns each cell with its number of seeds, in dependency order.

    The cells are those requested, those that they depend on, and those finished earlier.
    """
    study, plan, variant_names = request.study, [], set()
    supported = [
        name
        for name, spec in catalogue.NETWORKS.items()
        if ("trimap" in spec.network_class.inputs) == study.is_composed
    ]
    supported += [name for name in study.networks["small"] if name not in supported]
    for network in request.selected_networks:
        require(
            network in supported, f"`network` {network}: {format_suggestion(network, supported)}"
        )
    earlier = [name for name in supported if (request.output / "runs" / name).exists()]
    for network in dict.fromkeys([*request.selected_networks, *earlier]):
        variants, selected = study.list_variants(network, request.scale), set()
        if network in request.selected_networks:
            selected = set(request.only or (row.name for row in variants if row.is_reported))
            variant_names |= {variant.name for variant in variants}
        for variant in reversed(variants):
            if variant.name in selected:
                selected |= {variant.start, variant.teacher, variant.labeller}
        for cell in (Cell(network, variant) for variant in variants):
            requested_count = request.seeds if cell.variant.name in selected else 0
            if seed_count := max(requested_count, cell.count_finished_seeds(request.output)):
                plan.append((cell, seed_count))
    for name in request.only:
        suggestion = format_suggestion(name, sorted(variant_names))
        require(name in variant_names, f"`only` {name}: {suggestion}")
    variants = [cell.variant for cell, _ in plan]
    is_supervised = any(variant.is_trained and not variant.labeller for variant in variants)
    for parameter, is_needed in {
        "foregrounds": study.is_composed,
        "data": is_supervised and not study.is_composed,
        "unlabelled": any(variant.labeller for variant in variants),
    }.items():
        message = f"{request.name} {'needs' if is_needed else 'takes no'} `{parameter}`"
        require(is_needed == bool(getattr(request, parameter)), message)
    return plan


def make_recipe(
    request: StudyRequest, protocol: Protocol, cell: Cell, seed: int, links: Overrides | None = None
) -> Recipe:
    """Returns the recipe of one run.

    Args:
        request: Its data and overrides apply to every run.
        protocol: The study's settings, which `request` overrides.
        cell, seed: The run.
        links: The overrides that refer to other runs.
    """

    def list_sets(directories: Sequence[Path]) -> list[dict[str, Any]]:
        return [{"path": os.path.abspath(directory)} for directory in directories]

    data = {
        "data.sets": list_sets(request.data),
        "data.composed.foregrounds": list_sets(request.foregrounds),
        "data.backgrounds": os.path.abspath(request.backgrounds) if request.backgrounds else "",
    }
    row_settings = [protocol.row_settings.get(name, {}) for name in (ALL_ROWS, cell.variant.name)]
    overrides: dict[str, Any] = {}
    for layer in (protocol.settings, *row_settings, data, request.overrides):
        if any(key.startswith("budget") for key in layer):  # a budget replaces an earlier one
            overrides = {k: v for k, v in overrides.items() if not k.startswith("budget")}
        overrides |= layer
    overrides |= {**cell.variant.overrides, **(links or {}), "seed": seed}
    if "network" in overrides:  # that of the run that it starts from
        overrides = {k: v for k, v in overrides.items() if not k.startswith("network.")}
    return load_recipe(cell.variant.recipe, overrides)


def find_test_sets(request: StudyRequest, validation: float) -> dict[str, TestSet]:
    """Returns the test sets by name.

    Args:
        request: Its `tests` are named after their directories.
        validation: The fraction of the training sets, in [0, 1), that forms the set HELD_OUT.
    """
    is_composed, tests, held_out = request.study.is_composed, {}, []
    backgrounds = find_images(request.test_backgrounds) if request.test_backgrounds else []
    training_paths = find_images(request.backgrounds) if request.backgrounds else []
    for directory in (*request.foregrounds, *request.data):
        images = find_labelled_images(directory, foregrounds=is_composed)
        training_images, validation_images = split_holdout(images, validation)
        training_paths += [image.image for image in training_images]
        held_out += validation_images
    if held_out:
        has_foregrounds = is_composed or any(image.is_foreground for image in held_out)
        tests[HELD_OUT] = TestSet(held_out, backgrounds, has_foregrounds)
    for directory in request.tests:
        images, name = find_labelled_images(directory), Path(os.path.abspath(directory)).name
        require(name not in tests, f"{directory}: another test set has the same name")
        tests[name] = TestSet(images, backgrounds, any(image.is_foreground for image in images))
    require(bool(tests), "there is no test set; set `test`")
    resolved_paths = set(map(Path.resolve, training_paths))
    for path in [*backgrounds, *(item.image for test in tests.values() for item in test.items)]:
        require(path.resolve() not in resolved_paths, f"{path}: is both trained on and tested on")
    return tests
