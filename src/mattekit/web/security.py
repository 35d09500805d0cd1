"""Enforces `Access`, and adds the security headers."""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mattekit.web.access import Access, is_loopback

_SECURITY_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' blob:; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cache-control": "no-store",
}


def check_token(token: str | None, expected: str) -> None:
    """Raises HTTP 401 unless `token` equals `expected`, compared in constant time."""
    if not secrets.compare_digest((token or "").encode(), expected.encode()):
        cause = "the token is wrong" if token else "send the token as `Authorization: Bearer TOKEN`"
        raise HTTPException(401, cause, {"www-authenticate": "Bearer"})


class SecurityMiddleware:
    """On loopback, stops cross-site requests (by Origin) and DNS rebinding (by Host).

    A token stops both too, so a server with one skips these checks and can run behind a proxy.
    """

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self.access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_SECURITY_HEADERS)
            await send(message)

        is_checked = self.access.loopback and not self.access.token and "headers" in scope
        cause = self._find_rejection_cause(Headers(scope=scope)) if is_checked else None
        app = JSONResponse({"detail": cause}, 403) if cause else self.app
        await app(scope, receive, send_with_headers)

    def _find_rejection_cause(self, headers: Headers) -> str | None:
        host = headers.get("host", "")
        name, _, port = host.rpartition(":")
        if not is_loopback(name if name and port.isdecimal() else host):
            return "this server is for this machine only, and the request has a foreign Host"
        origin, allowed = headers.get("origin"), self.access.origins
        if origin in (None, f"http://{host}", *allowed) or "*" in allowed:
            return None
        return "the request has a foreign Origin; `mattekit serve --allow-origin` admits one"
