"""Running API requests on a thread pool, with bounds on their number and their memory."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import PureWindowsPath
from urllib.parse import quote

from fastapi import HTTPException, Request, Response
from fastapi.responses import JSONResponse

from mattekit.core.errors import InputTooLargeError, MattekitError
from mattekit.core.parallel import WeightedSemaphore
from mattekit.core.warnings import EmptyResultWarning
from mattekit.formats.encoding import encode_image
from mattekit.matting.concurrency import MAX_CONCURRENT_PIXELS, allocate_cores
from mattekit.matting.options import CutoutOptions
from mattekit.web.endpoints import Endpoint
from mattekit.web.forms import Form, get_request_megabytes, read_form
from mattekit.web.limits import Limits
from mattekit.web.options import read_option_values
from mattekit.web.rembg import RembgOptions

NOTICE_HEADER, WARNING_HEADER = "mattekit-notice", "mattekit-warning"


class RequestQueue:
    def __init__(self, limits: Limits) -> None:
        self._limits, self._used_slots = limits, 0
        self._pool = ThreadPoolExecutor(allocate_cores(limits.queue, limits.jobs)[0])
        self._pixel_budget = WeightedSemaphore(MAX_CONCURRENT_PIXELS)

    def create_handler(self, endpoint: Endpoint) -> Callable[[Request], Awaitable[Response]]:
        """Returns the route function for `endpoint`."""

        async def handle_request(request: Request) -> Response:
            slots, limits = self._count_slots(request, endpoint), self._limits
            if self._used_slots and self._used_slots + slots > limits.queue:
                raise HTTPException(503, "the server is busy; try again", {"retry-after": "1"})
            self._used_slots += slots
            try:
                ignore_unknown = endpoint.ignores_unknown_fields
                form = await read_form(request, endpoint.fields, limits, ignore_unknown)
                pixel_count = await asyncio.to_thread(form.check_pixel_count)
                future = self._pool.submit(self._create_response, endpoint, form, pixel_count)
                return await asyncio.wrap_future(future)
            except MattekitError as error:
                status = 413 if isinstance(error, InputTooLargeError) else 400
                return JSONResponse({"detail": str(error)}, status)
            finally:
                self._used_slots -= slots

        return handle_request

    def _count_slots(self, request: Request, endpoint: Endpoint) -> int:
        """Returns one slot for each `Limits.megabytes` that the upload may hold."""
        megabytes = float(request.headers.get("content-length", math.inf)) / 1e6
        megabytes = min(megabytes, get_request_megabytes(endpoint.fields, self._limits))
        return max(1, math.ceil(megabytes / self._limits.megabytes))

    def _create_response(self, endpoint: Endpoint, form: Form, pixel_count: int) -> Response:
        with self._pixel_budget.reserve_weight(pixel_count if "backdrop" in form.files else 0):
            values = read_option_values(form)  # decodes the backdrop
            rembg = RembgOptions.parse(form, values)
            options = CutoutOptions.parse(values, form.max_pixels)
        if options.framing:
            pixel_count = max(pixel_count, options.framing.get_max_pixel_count(pixel_count))
        with self._pixel_budget.reserve_weight(pixel_count):
            image, warnings = endpoint.handle(form, options, rembg)
            content = encode_image(image, options.format.name)
        stem = PureWindowsPath(form.files["file"].name).stem  # splits at / as well as \
        name = quote(f"{stem or 'photo'}.{options.format.name}", safe="", errors="replace")
        headers, losses = {"content-disposition": f"inline; filename*=UTF-8''{name}"}, []
        for warning in warnings:
            if isinstance(warning, EmptyResultWarning):
                headers[NOTICE_HEADER] = warning.cause
            else:
                losses.append(f"The photo {warning.cause}")
        if losses:
            headers[WARNING_HEADER] = ". ".join(losses)
        return Response(content, headers=headers, media_type=options.format.media_type)
