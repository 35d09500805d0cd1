"""Dataset layouts, composition styles, augmentation and synthetic foregrounds, without PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mattekit.data.augmentation import Augmentation
    from mattekit.data.composition import CompositionDataset
    from mattekit.data.hair import grow_hair

__all__ = ["Augmentation", "CompositionDataset", "grow_hair"]


def __getattr__(name: str) -> Any:
    """Imports lazily: `cutout` lists directories through this package and must start quickly."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = "hair" if name == "grow_hair" else "composition"
    return getattr(import_module(f"{__name__}.{module}"), name)
