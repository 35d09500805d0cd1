"""The description that a model file holds. docs/formats.md gives the format."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from mattekit.core.errors import MattekitError
from mattekit.core.settings import parse_settings
from mattekit.core.validation import require

MODEL_VERSION = 1
METADATA_KEY = "mattekit"
UNCLIPPED_RANGE = 16  # outputs lie from 0 to 1, so `unclipped` holds 0.5 + alpha / UNCLIPPED_RANGE

InferenceMode = Literal["none", "resize", "mirror", "margin", "hybrid-3-2", "hybrid-2-1"]


@dataclass(frozen=True)
class ModelDescription:
    version: int = MODEL_VERSION
    network: dict[str, Any] = field(default_factory=dict)  # its name and every setting
    parameters: int = 0
    inputs: tuple[str, ...] = ("image",)
    # Inputs are RGB from 0 to 1. The network itself subtracts `mean` and divides by `std`.
    mean: tuple[float, ...] = ()
    std: tuple[float, ...] = ()
    size: int = 512  # photos are brought to about size×size; with a trimap, the side of a tile
    # How many pixels into the unknown region a trimap network can be trusted. Deeper regions are
    # first solved at a smaller size. 0 takes the network's output as it is, as its paper does.
    reach: int = 0
    terms: str = ""
    inference: InferenceMode = "none"  # the test-time procedure of an imported network

    def __post_init__(self) -> None:
        require(32 <= self.size <= 4096, f"the working size {self.size} is not from 32 to 4096")

    def to_metadata(self) -> dict[str, str]:
        return {METADATA_KEY: json.dumps(dataclasses.asdict(self))}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str] | None, path: Path) -> ModelDescription:
        """Parses the `metadata` of the model file `path`. Raises if it has no valid description."""
        if not metadata or METADATA_KEY not in metadata:
            raise MattekitError(f"{path}: was not made by mattekit, so its inputs are unknown")
        try:
            values = json.loads(metadata[METADATA_KEY])
            if values["version"] <= MODEL_VERSION:
                return parse_settings(cls, values)
        except (ValueError, KeyError, TypeError) as error:
            raise MattekitError(f"{path}: its description is damaged: {error}") from error
        raise MattekitError(f"{path}: has model format {values['version']}; upgrade mattekit")
