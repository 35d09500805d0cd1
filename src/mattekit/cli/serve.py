"""`mattekit serve`."""

import os
import sys
from typing import Annotated

import typer

from mattekit.cli import common
from mattekit.core.extras import require_extra
from mattekit.matting.matter import Matter, extract_model_options
from mattekit.web.access import TOKEN_VARIABLE, Access
from mattekit.web.limits import Limits


def run_serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    host: Annotated[
        str, typer.Option(help="Any other address opens it to the network, and needs a token.")
    ] = "127.0.0.1",
    subject: common.PhotoSubject = "auto",
    quality: common.Quality = "balanced",
    model: common.ModelName = None,
    model_input: common.ModelInput = None,
    model_output: common.OutputRange = "probability",
    model_size: common.ModelSize = None,
    device: common.Device = "cpu",
    jobs: common.Jobs = None,
    max_megabytes: Annotated[float, typer.Option(help="The largest upload.")] = Limits.megabytes,
    max_megapixels: Annotated[float, typer.Option(help="The largest image.")] = Limits.megapixels,
    queue: Annotated[int, typer.Option(help="The most requests at once.")] = Limits.queue,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(
            metavar="ORIGIN", help="A website that may call the API, or * for all. May be repeated."
        ),
    ] = None,
    no_auth: Annotated[
        bool, typer.Option("--no-auth", help="Require no token, even on the network.")
    ] = False,
) -> None:
    """Start the web page and its API.

    If MATTEKIT_TOKEN is set, the API requires it. Off loopback, a token is generated if it is not.
    """
    model_options = extract_model_options(locals())
    require_extra("web", "serve")
    from mattekit.web.app import create_app
    from mattekit.web.server import format_url, open_listener, run_server

    limits = Limits(max_megabytes, max_megapixels, queue, jobs)
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    with open_listener(host, port) as listener:
        access = Access.configure(listener.getsockname()[0], token, no_auth, allow_origin or ())
        app = create_app(Matter(**model_options), limits, access)
        if access.token and not token:
            print(f"mattekit: the token for this run is {access.token}", file=sys.stderr)
        print(format_url(listener), flush=True)
        run_server(app, listener)
