"""The server's limits. The command line imports this without the [web] extra."""

from dataclasses import dataclass

from mattekit.core.validation import require
from mattekit.imaging.arrays import MAX_PIXELS


@dataclass(frozen=True)
class Limits:
    megabytes: float = 100  # of one request, or of each file in one that corrects a result
    megapixels: float = 50  # of each image
    queue: int = 16  # requests that are arriving, waiting or running
    jobs: int | None = None  # requests that are running; by default one for each core

    def __post_init__(self) -> None:
        require(self.megabytes > 0 and self.queue > 0, "the server's limits must be above 0")
        maximum = MAX_PIXELS // 10**6
        require(
            0 < self.megapixels <= maximum, f"the limit in megapixels must be from 0 to {maximum}"
        )

    @property
    def edit_megabytes(self) -> float:
        """The size of a photo, a background, strokes, and the largest PNG that the server returns.

        A result is often larger than its photo: up to 8 bytes a pixel, where nothing compresses.
        """
        return 3 * self.megabytes + 8.1 * self.megapixels
