"""Finds the unlabelled photos and videos, and lists their frames, which are read on demand."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

from mattekit.batch.naming import OutputManifest
from mattekit.batch.reruns import classify_file
from mattekit.core.errors import ErrorCallback, MattekitError
from mattekit.data.layouts import find_photos
from mattekit.formats.decoding import open_image
from mattekit.formats.reading import Photo, read_photo
from mattekit.formats.video_containers import is_video, require_video_extra


class Frame(NamedTuple):
    """A photo, or one frame of a video."""

    name: str
    read: Callable[[], Photo | None]  # None past the end of a video


def find_inputs(root: Path, excluded: Sequence[Path] = (), videos: bool = False) -> list[Path]:
    """As `find_photos`, but without earlier cut-outs, unless `root` holds nothing else.

    A cut-out is a result that its directory's manifest lists, an edited one with transparent
    pixels, or an image that is named after another photo and is more transparent than that.
    """
    paths, open_manifest = find_photos(root, excluded, videos), cache(OutputManifest)
    categories = {path: classify_file(open_manifest(path.parent), path) for path in paths}
    paths_by_stem = defaultdict[str, list[Path]](list)
    get_transparency = cache(_measure_transparency)
    for path in paths:
        paths_by_stem[path.stem] += [] if categories[path] else [path]

    def is_cutout(path: Path) -> bool:
        if categories[path]:
            return categories[path] == "result" or get_transparency(path) > 0
        stems = [path.stem[: match.start()] for match in re.finditer(r"[\W_]|$", path.stem)]
        sources = (other for stem in stems for other in paths_by_stem[stem] if other != path)
        if not (source := next(sources, None)) or not (fraction := get_transparency(path)):
            return False
        return any(get_transparency(other) < fraction for other in (source, *sources))

    return [path for path in paths if not is_cutout(path)] or paths


def _measure_transparency(path: Path) -> float:
    """Returns the fraction of fully transparent pixels. A file without alpha is not decoded."""
    with suppress(MattekitError):  # an unreadable photo is reported when it is labelled
        with open_image(path, str(path)) as image:
            has_alpha = image.has_transparency_data
        if has_alpha and (alpha := read_photo(path).alpha) is not None:
            return float((alpha == 0).mean())
    return 0.0


def list_frames(paths: Iterable[Path], on_error: ErrorCallback) -> list[Frame]:
    """Returns one frame for each photo, and evenly spaced frames for each video."""
    frames = []
    for path in paths:
        if not is_video(path):
            frames.append(Frame(path.name, partial(read_photo, path)))
            continue
        try:
            require_video_extra(path)
            from mattekit.video.sampling import sample_frames

            frames += map(Frame._make, sample_frames(path))
        except MattekitError as error:
            on_error(error)
    return frames
