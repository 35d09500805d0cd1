"""Scores mattes and models against ground truth."""

from mattekit.evaluation.api import evaluate
from mattekit.evaluation.comparison import Comparison
from mattekit.evaluation.metrics import score

__all__ = ["Comparison", "evaluate", "score"]
