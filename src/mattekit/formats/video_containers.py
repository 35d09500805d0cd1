"""Recognises video containers by suffix, without importing PyAV."""

from pathlib import Path

from mattekit.core.errors import MattekitError
from mattekit.core.extras import require_extra
from mattekit.core.validation import PathLike

VIDEO_SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".webm", ".mkv", ".avi", ".mts", ".m2ts", ".mpg", ".wmv", ".3gp"}
    | {".ts", ".m2t", ".mpeg", ".vob", ".qt", ".asf", ".3g2"}
)


def is_video(path: PathLike | None) -> bool:
    return path is not None and Path(path).suffix.lower() in VIDEO_SUFFIXES


def require_video_extra(path: PathLike) -> None:
    """Raises an error that names the video `path` unless PyAV is installed."""
    require_extra("video", f"{path}: video")


def check_container(path: Path, transparent: bool) -> None:
    """Raises unless `path` names a writable container that, if `transparent`, has alpha."""
    suffix = path.suffix.lower()
    if suffix not in (".mov", ".webm", ".mp4"):
        raise MattekitError(f"{path}: a video becomes .mov, .webm, .mp4, or PNGs in a directory")
    if transparent and suffix == ".mp4":
        raise MattekitError(
            f"{path}: MP4 holds no transparency; use .mov, .webm or a directory for PNGs, "
            "or set `background`"
        )
