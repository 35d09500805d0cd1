"""Measured values and their bounds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    name: str
    value: float
    detail: str
    minimum: float = -math.inf
    maximum: float = math.inf

    @property
    def is_met(self) -> bool:
        return bool(self.minimum <= self.value <= self.maximum)

    def __str__(self) -> str:
        bound = f"at least {self.minimum:g}" if self.minimum > 0 else f"at most {self.maximum:g}"
        status = "ok  " if self.is_met else "MISS"
        return f"{status} {self.name}: {self.value:.3g}, {bound} ({self.detail})"


def print_targets(targets: Iterable[Target]) -> list[Target]:
    """Prints each of `targets` as soon as it is measured, and returns them all."""
    printed = []
    for target in targets:
        print(target, flush=True)
        printed.append(target)
    return printed


def get_exit_status(targets: Iterable[Target]) -> int:
    """Returns 0 if all of `targets` are met, and otherwise 1."""
    return 0 if all(target.is_met for target in targets) else 1
