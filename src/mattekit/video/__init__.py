"""Cuts the subject out of videos. This package needs the [video] extra."""

from mattekit.video.pipeline import cut_video
from mattekit.video.writing import frame_path

__all__ = ["cut_video", "frame_path"]
