"""Converts the checkpoints that the networks' authors released to mattekit's networks."""

from mattekit.networks.importers.conversion import IMPORTERS, load_checkpoint

__all__ = ["IMPORTERS", "load_checkpoint"]
