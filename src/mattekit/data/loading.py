"""Decoding, validating and caching training images."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np

from mattekit.core.errors import MattekitError
from mattekit.data.layouts import LabelledImage
from mattekit.formats.reading import check_same_size, read_matte, read_photo
from mattekit.imaging.arrays import UInt8Array


def load_rgba(item: LabelledImage) -> UInt8Array:
    """Returns the image in sRGB with its matte as alpha, (H, W, 4)."""
    photo = read_photo(item.image)
    if item.label is not None:
        alpha = read_matte(item.label)
        check_same_size(str(item.label), alpha.shape, str(item.image), photo.shape)
    elif photo.alpha is None:
        raise MattekitError(f"{item.image}: has no transparency, and no matte was found for it")
    else:
        alpha = photo.alpha
    return np.dstack([photo.to_srgb(), alpha])


def load_uncertainty(item: LabelledImage) -> UInt8Array | None:
    """Returns the label's uncertainty, (H, W), from `uncertainty/` next to the labels, if any."""
    if item.label is None:
        return None
    path = item.label.parent.parent / "uncertainty" / f"{item.label.stem}.png"
    return read_photo(path, is_colour=False).rgb[..., 0].copy() if path.is_file() else None


def check_files(files: Iterable[LabelledImage | Path]) -> None:
    """Decodes every file, so that a corrupt one is reported before training starts."""

    def get_decode_error(file: LabelledImage | Path) -> str:
        try:
            read_photo(file) if isinstance(file, Path) else load_rgba(file)
        except MattekitError as error:
            return str(error)
        return ""

    with ThreadPoolExecutor(4) as pool:
        errors = list(filter(None, pool.map(get_decode_error, files)))
    if errors:
        suffix = f" ({len(errors) - 1} more files cannot be used; next: {errors[-1]})"
        raise MattekitError(errors[0] + (suffix if errors[1:] else ""))


class SupportsNbytes(Protocol):
    @property
    def nbytes(self) -> int: ...


class LruCache:
    """A thread-safe cache of the most recently used values, up to `megabytes` per process."""

    def __init__(self, megabytes: float) -> None:
        self.megabytes = megabytes
        self.nbytes, self._lock = 0, threading.Lock()
        self._values: OrderedDict[Hashable, SupportsNbytes] = OrderedDict()

    def get[V: SupportsNbytes](self, key: Hashable, load: Callable[[], V]) -> V:
        """Returns the value of `key`, and calls `load` on a cache miss."""
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
                return cast(V, self._values[key])
        value = load()
        with self._lock:
            if self._values.setdefault(key, value) is value:
                self.nbytes += value.nbytes
            while self.nbytes > self.megabytes * 2**20:
                self.nbytes -= self._values.popitem(last=False)[1].nbytes
        return value

    def __reduce__(self) -> tuple[Any, ...]:
        return LruCache, (self.megabytes,)  # a worker process starts with an empty cache
