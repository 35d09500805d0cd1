"""The resolution at which a model sees a photo."""

import re
from dataclasses import dataclass
from numbers import Integral
from typing import Literal

from mattekit.core.errors import MattekitError
from mattekit.imaging.arrays import compute_working_shape

MIN_SIDE, MAX_SIDE = 32, 4096


@dataclass(frozen=True)
class WorkingSize:
    """About side×side pixels in the photo's aspect ratio, exactly that square, or a short side."""

    side: int
    mode: Literal["area", "square", "short"] = "area"

    @classmethod
    def parse(cls, name: str, value: int | str | WorkingSize) -> WorkingSize:
        """Parses `N`, `NxN` or `short:N`, the `value` of the parameter `name`."""
        text = str(value).lower() if isinstance(value, Integral | str | WorkingSize) else ""
        match = re.fullmatch(r"(short:)?(\d{1,4})(x\2)?", text)
        if not match or (match[1] and match[3]) or not MIN_SIDE <= int(match[2]) <= MAX_SIDE:
            raise MattekitError(
                f"`{name}` {value}: must be N, NxN or short:N, with N from {MIN_SIDE} to {MAX_SIDE}"
            )
        return cls(int(match[2]), "short" if match[1] else "square" if match[3] else "area")

    def __str__(self) -> str:
        pattern = {"area": "{0}", "square": "{0}x{0}", "short": "short:{0}"}[self.mode]
        return pattern.format(self.side)

    def compute_shape(self, height: int, width: int) -> tuple[int, int]:
        """Returns the height and width of the model's input for a photo of the given size."""
        if self.mode == "area":
            return compute_working_shape(height, width, self.side)
        if self.mode == "square":
            return self.side, self.side
        rows, columns = (
            min(length * self.side // min(height, width), MAX_SIDE) // 32 * 32
            for length in (height, width)
        )
        return rows, columns
