"""Defines a study: for each network, variants of one recipe that differ in one respect."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

Scale = Literal["small", "paper"]
Overrides = Mapping[str, Any]  # values by dotted recipe key
ALL_ROWS = "*"


@dataclass(frozen=True)
class Variant:
    """One row of a study's table."""

    name: str
    recipe: str  # the name of a built-in recipe
    overrides: Overrides = field(default_factory=dict)
    paper_sads: Mapping[str, float] = field(default_factory=dict)  # by the paper's test set
    # These three name a bundled model, or an earlier variant, whose run of the same seed is used.
    start: str = ""
    teacher: str = ""  # guides the training
    labeller: str = ""  # labels the unlabelled photos, which are then the only training data
    is_trained: bool = True  # when false, `start` is scored unchanged, at the recipe's size
    is_reported: bool = True


@dataclass(frozen=True)
class Study:
    title: str
    source: str
    is_composed: bool  # it trains on foregrounds, and is scored on a trimap's unknown region
    networks: Mapping[Scale, Sequence[str]]
    list_variants: Callable[[str, Scale], Sequence[Variant]]  # the first is the baseline
    settings: Mapping[Scale, Overrides]
    note: str
    row_settings: Mapping[Scale, Mapping[str, Overrides]] = field(default_factory=dict)


@dataclass(frozen=True)
class Protocol:
    """How runs are trained and scored. A study stores it, so that later seeds are comparable."""

    settings: dict[str, Any]  # recipe values for every run
    row_settings: dict[str, Any]  # further ones, by variant name or ALL_ROWS
    composites_per_foreground: int = 20  # of a test set
    max_composites: int = 1000
