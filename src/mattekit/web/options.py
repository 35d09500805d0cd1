"""The HTTP fields of `CutoutOptions`, derived from its definitions."""

from pathlib import Path
from typing import Any

from mattekit.core.validation import require
from mattekit.matting.backgrounds import Background
from mattekit.matting.options import OPTION_SPECS
from mattekit.web.forms import Field, Form

OPTION_FIELDS = {
    spec.alias or name: Field(
        f"{spec.help} {spec.metavar or 'true|false'}", is_repeated=spec.type is list
    )
    for name, spec in OPTION_SPECS.items()
} | {
    "background": Field("A CSS colour, or blur. The result is then opaque."),
    "backdrop": Field("An image to composite the subject over.", is_file=True),
}


def read_option_values(form: Form) -> dict[str, Any]:
    """Returns the values in `form` for `CutoutOptions.parse`."""
    values: dict[str, Any] = {}
    for name, spec in OPTION_SPECS.items():
        key = spec.alias or name
        if spec.type is bool:
            values[name] = form.get_boolean(key)
        elif spec.type is int:
            values[name] = form.get_integer(key, None, maximum=2**31 - 1)
        elif spec.type is not Path:  # a client's text must never be opened as a path
            values[name] = (form.lists if spec.type is list else form.texts).get(key)
    if text := form.texts.get("background"):
        require("backdrop" not in form.files, "`background` and `backdrop` cannot be combined")
        values["background"] = Background.parse_name(text)
        require(values["background"], "background: must be an opaque CSS colour, or blur")
    elif backdrop := form.files.get("backdrop"):
        values["background"] = backdrop.decode_photo()
    return values
