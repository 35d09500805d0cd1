"""`--set KEY=VALUE`."""

import tomllib
from typing import Any

from mattekit.core.errors import MattekitError


def parse_assignments(assignments: list[str] | None) -> dict[str, Any]:
    """Parses each KEY=VALUE of `assignments`. A value is TOML, or else plain text."""
    values = {}
    for assignment in assignments or []:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise MattekitError(f"--set {assignment}: expected KEY=VALUE, such as data.size=256")
        try:
            values[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[key.strip()] = text
    return values
