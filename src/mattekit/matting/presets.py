"""The quality levels, as settings of the one pipeline."""

from dataclasses import dataclass, replace

from mattekit.matting.refinement import Band, Refinement
from mattekit.matting.tiles import Tiling


@dataclass(frozen=True)
class Preset:
    model: str  # the bundled coarse network
    size: int  # that network sees about size×size pixels; any other has its own size
    roi_below: float  # a subject in less than this fraction of the photo is predicted a second time
    refinement: Refinement | None
    key_interval: int  # in a video, the coarse network runs at least once in this many frames


PRESETS = {
    "fast": Preset("student", size=320, roi_below=0, refinement=None, key_interval=1),
    "balanced": Preset(
        "teacher",
        size=352,
        roi_below=0.25,
        refinement=Refinement(
            "edges", 720, Band(5, 5, Tiling(96, 8)), Band(3, 3, Tiling(64, 4)), last_scale=0.5
        ),
        key_interval=6,
    ),
    "best": Preset(
        "teacher",
        size=480,
        roi_below=1,
        refinement=Refinement(
            "edges", 1100, Band(8, 7, Tiling(192, 32)), Band(4, 6, Tiling(96, 8)), last_scale=1
        ),
        key_interval=1,
    ),
}
PSEUDO_LABELS = replace(PRESETS["best"], roi_below=0.35)
