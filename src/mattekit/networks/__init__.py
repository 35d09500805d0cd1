"""Matting networks, registered under the names that recipes and model files use."""

from mattekit.networks.base import Network

__all__ = ["Network"]
