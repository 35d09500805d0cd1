"""Binds a socket and runs the application on it with Uvicorn."""

import mimetypes
import socket

import uvicorn
from starlette.types import ASGIApp

from mattekit.core.errors import MattekitError, format_error


def open_listener(host: str, port: int) -> socket.socket:
    """Returns a socket that listens on `host` and `port`. Port 0 selects a free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise MattekitError(f"{host}:{port}: cannot listen there: {format_error(error)}") from error


def format_url(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    return f"http://[{address}]:{port}/" if ":" in address else f"http://{address}:{port}/"


def run_server(app: ASGIApp, listener: socket.socket) -> None:
    """Serves `app` on `listener` until it is interrupted."""
    mimetypes.add_type("text/javascript", ".js")  # the Windows registry may map it to text/plain
    uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none")).run([listener])
