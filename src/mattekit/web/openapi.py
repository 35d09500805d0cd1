"""The API's OpenAPI description, and the reference page that is made from it."""

from collections.abc import Mapping
from html import escape
from typing import Any

from mattekit.formats.encoding import FORMATS
from mattekit.formats.html_pages import render_table
from mattekit.web.forms import Field

RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "The image. If it is empty, the header Mattekit-Notice says so. "
        "Mattekit-Warning says what was lost in reading the photo.",
        "content": {format.media_type: {} for format in FORMATS.values()},
    },
    400: {"description": "Bad input. As for every error, the JSON's `detail` names the cause."},
    401: {"description": "The bearer token is missing or wrong, on a server that has one."},
    403: {"description": "A foreign Host or Origin, on a loopback server with no token."},
    408: {"description": "The upload stopped, or was too slow."},
    413: {"description": "Over the limit in bytes or in pixels."},
    415: {"description": "Not multipart/form-data."},
    503: {"description": "The queue is full. Try again."},
}


def create_request_schema(fields: Mapping[str, Field]) -> dict[str, Any]:
    """Returns the OpenAPI request body and query parameters for `fields`."""
    form = {
        "type": "object",
        "properties": {name: _create_field_schema(field) for name, field in fields.items()},
        "required": [name for name, field in fields.items() if field.is_required],
    }
    return {
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": form}}},
        "parameters": [
            {"name": name, "in": "query", "schema": _create_field_schema(field)}
            for name, field in fields.items()
            if field.allows_query
        ],
    }


def _create_field_schema(field: Field) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": "string", "description": field.description}
    if field.is_repeated:
        return {**schema, "type": "array", "items": {"type": "string"}}
    schema |= {"format": "binary"} if field.is_file else {}
    return schema | ({"enum": field.choices} if field.choices else {})


def render_reference(schema: dict[str, Any]) -> str:
    """Returns HTML for the OpenAPI `schema`. Unlike FastAPI's own, it works offline."""
    parts = [f"<h1>mattekit's API</h1><p>{escape(schema['info']['description'])}</p>"]
    parts.append('<p>The same as <a href="openapi.json">OpenAPI JSON</a>.</p>')
    for path, methods in schema["paths"].items():
        if "get" in methods:
            parts.append(f"<h2>GET {escape(path)}</h2><p>{escape(methods['get']['summary'])}.</p>")
            continue
        post = methods["post"]
        form = post["requestBody"]["content"]["multipart/form-data"]["schema"]
        fields = {
            f"{name} (required)" if name in form["required"] else name: (
                f"{field['description']} {' | '.join(field.get('enum', ()))}"
            )
            for name, field in form["properties"].items()
        }
        statuses = {code: reply["description"] for code, reply in post["responses"].items()}
        parts.append(f"<h2>POST {escape(path)}</h2><p>{escape(post['summary'])}.</p>")
        parts.append(render_table(("Field", "Meaning"), *fields.items()))
        parts.append(render_table(("Status", "Meaning"), *statuses.items()))
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>mattekit API</title>'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<link rel="stylesheet" href="static/style.css"><main class="text">{"".join(parts)}</main>'
    )
