"""Parsing a multipart request into memory, within the limits."""

import asyncio
import sys
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from fastapi import HTTPException, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import ClientDisconnect

from mattekit.core.errors import InputTooLargeError, MattekitError
from mattekit.core.validation import require
from mattekit.formats.reading import Photo, count_pixels, read_photo
from mattekit.web.limits import Limits

_TRUE_TEXTS, _FALSE_TEXTS = "true t 1 yes y on".split(), "false f 0 no n off".split()  # noqa: SIM905
# An upload loses its queue slot once it is this many seconds behind the minimum rate.
_UPLOAD_TIMEOUT = 30
_MIN_UPLOAD_RATE = 10_000  # bytes per second


class Field(NamedTuple):
    description: str
    is_file: bool = False
    is_required: bool = False
    choices: tuple[str, ...] = ()
    is_result: bool = False  # an earlier response, which is limited in pixels and not in bytes
    is_repeated: bool = False
    allows_query: bool = False  # it may be a query parameter, and an empty value means none


class Upload(NamedTuple):
    name: str
    content: bytes

    def decode_photo(self, is_colour: bool = True) -> Photo:
        return read_photo(self.content, self.name, is_colour=is_colour)


@dataclass
class Form:
    max_pixels: float  # of any image in it, or made from it
    files: dict[str, Upload] = field(default_factory=dict)
    texts: dict[str, str] = field(default_factory=dict)
    lists: dict[str, list[str]] = field(default_factory=dict)  # of the repeated fields

    def get_boolean(self, key: str) -> bool:
        """Returns the value of the field `key`, or False if it is absent."""
        text = self.texts.get(key, "false").lower()
        require(text in _TRUE_TEXTS or text in _FALSE_TEXTS, f"{key}: must be true or false")
        return text in _TRUE_TEXTS

    def get_integer[Default](self, key: str, default: Default, maximum: int) -> int | Default:
        """Returns the field `key`, from 0 to `maximum`, or `default` if it is absent."""
        return parse_integer(self.texts[key], key, maximum) if key in self.texts else default

    def check_pixel_count(self) -> int:
        """Returns the largest image's pixel count, from its header. Raises if over the limit."""
        pixels, name = max((count_pixels(data, name), name) for name, data in self.files.values())
        if pixels > self.max_pixels:
            limit = f"{self.max_pixels / 1e6:g} megapixels"
            raise InputTooLargeError(f"{name}: is over the limit of {limit}")
        return pixels

    def set_text(self, key: str, spec: Field, text: str) -> None:
        """Validates `text` against `spec`, and stores it as a value of the field `key`."""
        if spec.is_repeated:
            self.lists.setdefault(key, []).append(text)
        elif text or not spec.allows_query:
            is_valid = not spec.choices or text in spec.choices
            require(is_valid, f"{key}: must be one of {', '.join(spec.choices)}")
            self.texts[key] = text


def parse_integer(text: str, key: str, maximum: int) -> int:
    """Parses `text`, the value of the field `key`, as an integer from 0 to `maximum`."""
    with suppress(ValueError):
        if 0 <= (value := int(text)) <= maximum:
            return value
    raise MattekitError(f"{key}: {text[:20]!r} is not an integer from 0 to {maximum}")


class _InMemoryParser(MultiPartParser):
    spool_max_size = sys.maxsize  # a larger file would be spooled to disk


def get_request_megabytes(fields: Mapping[str, Field], limits: Limits) -> float:
    """Returns the size limit of a whole request with these `fields`."""
    takes_result = any(spec.is_result for spec in fields.values())
    return limits.edit_megabytes if takes_result else limits.megabytes


async def read_form(
    request: Request, fields: Mapping[str, Field], limits: Limits, ignore_unknown: bool
) -> Form:
    """Reads the body and the query of `request`. A form field overrides a query parameter."""
    form = Form(limits.megapixels * 1e6)
    for key, text in request.query_params.multi_items():
        if key in fields or not ignore_unknown:
            require(key in fields and fields[key].allows_query, f"{key}: is not a query parameter")
            form.set_text(key, fields[key], text)
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise HTTPException(415, "send multipart/form-data, with the photo in the field `file`")
    body = _stream_body(request, get_request_megabytes(fields, limits))
    try:
        parts = await _InMemoryParser(
            request.headers, body, max_files=8, max_fields=256, max_part_size=1 << 14
        ).parse()
    except MultiPartException as error:
        raise HTTPException(400, f"the form cannot be read: {error.message}") from error
    try:
        for key, value in parts.multi_items():
            if (spec := fields.get(key)) is None:
                require(
                    ignore_unknown, f"{key}: is not a field; the fields are {', '.join(fields)}"
                )
                continue
            require(spec.is_repeated or len(parts.getlist(key)) == 1, f"{key}: is given twice")
            expected = "an uploaded file" if spec.is_file else "text"
            require(spec.is_file == isinstance(value, UploadFile), f"{key}: must be {expected}")
            if not isinstance(value, UploadFile):
                form.set_text(key, spec, value)
                continue
            name = (value.filename or key)[-200:]
            if not spec.is_result and (value.size or 0) > limits.megabytes * 1e6:
                raise InputTooLargeError(f"{name}: is over the limit of {limits.megabytes:g} MB")
            form.files[key] = Upload(name, await value.read())
    finally:
        await parts.close()
    for key, spec in fields.items():
        require(key in form.files or not spec.is_required, f"{key}: this field is missing")
    return form


async def _stream_body(request: Request, megabytes: float) -> AsyncGenerator[bytes]:
    chunks, size, deadline = request.stream(), 0, time.monotonic() + _UPLOAD_TIMEOUT
    declared_size = int(request.headers.get("content-length", 0))
    while max(size, declared_size) <= megabytes * 1e6:
        try:
            chunk = await asyncio.wait_for(anext(chunks, None), deadline - time.monotonic())
        except (TimeoutError, ClientDisconnect) as error:
            cause = f"the upload stopped, or was slower than {_MIN_UPLOAD_RATE // 1000} kB/s"
            raise HTTPException(408, cause, {"connection": "close"}) from error
        if chunk is None:
            return
        deadline = min(deadline + len(chunk) / _MIN_UPLOAD_RATE, time.monotonic() + _UPLOAD_TIMEOUT)
        if (size := size + len(chunk)) <= megabytes * 1e6:
            yield chunk
    raise InputTooLargeError(f"the upload is over the limit of {megabytes:g} MB")
