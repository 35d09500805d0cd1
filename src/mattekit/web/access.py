"""Access rules. The command line imports this without the [web] extra."""

import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address

from mattekit.core.errors import MattekitError
from mattekit.core.validation import require

TOKEN_VARIABLE = "MATTEKIT_TOKEN"
_ORIGIN = re.compile(r"([a-z][a-z\d+.-]*)://([\w.-]+|\[[\da-f:]+\])(?::(\d+))?/?", re.ASCII)
_DEFAULT_PORTS = {"http": "80", "https": "443"}


@dataclass(frozen=True)
class Access:
    loopback: bool = True  # whether the server listens on a loopback address
    token: str | None = field(default=None, repr=False)  # the bearer token that /api/ requires
    origins: tuple[str, ...] = ()  # websites that may call the API from a browser; * for all

    @classmethod
    def configure(
        cls, address: str, token: str | None, no_auth: bool, origins: Sequence[str]
    ) -> Access:
        """Returns the access rules of a server.

        Args:
            address: The IP address that it is bound to.
            token: The bearer token. Off loopback, a missing one is generated.
            no_auth: Whether to require no token, even off loopback.
            origins: The websites that may call the API.
        """
        loopback = is_loopback(address)
        if token:
            require(not no_auth, f"`no_auth` contradicts {TOKEN_VARIABLE}; omit one of them")
            is_printable = re.fullmatch("[!-~]+", token) is not None
            require(is_printable, f"{TOKEN_VARIABLE}: must be printable ASCII, with no spaces")
        elif not (loopback or no_auth):
            token = secrets.token_urlsafe(18)
        return cls(loopback, token or None, tuple(map(_parse_origin, origins)))


def is_loopback(host: str) -> bool:
    """Returns whether `host`, a name or an IP address, is a loopback address."""
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _parse_origin(text: str) -> str:
    """Returns `text` as a browser writes it in the Origin header."""
    if text == "*":
        return text
    if not (match := _ORIGIN.fullmatch(text.lower())):
        raise MattekitError(f"`allow_origin` {text}: must be *, or like https://example.com:8443")
    scheme, host, port = match.groups()
    return f"{scheme}://{host}" + ("" if port in (None, _DEFAULT_PORTS.get(scheme)) else f":{port}")
