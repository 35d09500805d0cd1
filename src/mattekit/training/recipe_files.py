"""Reads a recipe from its TOML file, its base recipes and overrides."""

import dataclasses
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mattekit.core.errors import MattekitError, format_error
from mattekit.core.settings import parse_settings
from mattekit.core.validation import format_suggestion
from mattekit.networks import catalogue
from mattekit.training.recipe import RECIPE_VERSION, Recipe
from mattekit.training.weights import get_imported_settings

_RECIPE_DIRECTORY = Path(__file__).parent / "recipes"

TomlTable = dict[str, Any]


def list_built_in_recipes() -> list[str]:
    return sorted(path.stem for path in _RECIPE_DIRECTORY.glob("*.toml"))


def load_recipe(name: str | Path, overrides: Mapping[str, Any] | None = None) -> Recipe:
    """Loads and validates a recipe.

    Args:
        name: A built-in recipe's name, or a TOML file.
        overrides: Values for dotted keys, such as `{"data.size": 256}`.
    """
    values, updates = _read_recipe(str(name), Path(), ()), TomlTable()
    for key, value in (overrides or {}).items():
        for part in reversed(key.split(".")):
            value = {part: value}
        updates = _merge_tables(updates, _resolve_paths(value, Path(), False))
    values = _apply_overrides(values, updates)
    _check_version(values, f"recipe {name}")
    try:
        recipe = parse_settings(Recipe, values)
        network_name = recipe.network.get("name")
        imported = get_imported_settings(recipe.start, network_name) if recipe.start else {}
        network = catalogue.resolve_settings(imported | recipe.network)
        return dataclasses.replace(recipe, network=network)
    except MattekitError as error:
        raise MattekitError(f"recipe {name}: {error}") from error


def _read_recipe(name: str, directory: Path, ancestors: tuple[Path, ...]) -> TomlTable:
    is_built_in = name in list_built_in_recipes()
    path = _RECIPE_DIRECTORY / f"{name}.toml" if is_built_in else directory / name
    if not path.is_file():
        suggestion = format_suggestion(name, list_built_in_recipes())
        raise MattekitError(f"{name}: no such recipe or file; {suggestion}")
    if path.resolve() in ancestors:
        raise MattekitError(f"{path}: is its own base")
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise MattekitError(f"{path}: is not TOML in UTF-8: {format_error(error)}") from error
    _check_version(values, str(path))
    base = values.pop("base", None)
    inherited = _read_recipe(str(base), path.parent, (*ancestors, path.resolve())) if base else {}
    if not is_built_in:
        values = _resolve_paths(values, path.parent, True)
    return _apply_overrides(inherited, values)


def _check_version(values: TomlTable, source: str) -> None:
    version = values.get("version", RECIPE_VERSION)
    if type(version) is not int or version < 1:
        raise MattekitError(
            f"{source}: version must be an integer from 1, without quotes, not {version!r}"
        )
    if version > RECIPE_VERSION:
        raise MattekitError(f"{source}: has recipe version {version}; upgrade mattekit")


def _resolve_paths(values: TomlTable, directory: Path, is_from_file: bool) -> TomlTable:
    """Makes the paths in `values` independent of the working directory."""
    for key in ("start", "teacher"):
        if isinstance(values.get(key), str) and values[key] and (directory / values[key]).exists():
            values[key] = os.path.abspath(directory / values[key])
    data = values.get("data")
    if not isinstance(data, dict) or not isinstance(data.get("root", ""), str):
        return values
    keys = set(data) | set(data["composed"] if isinstance(data.get("composed"), dict) else ())
    path_keys = keys & {"sets", "backgrounds", "foregrounds", "textures"}
    if "root" in data or (is_from_file and path_keys):
        data["root"] = os.path.abspath(directory / os.path.expanduser(data.get("root", "")))
    return values


def _apply_overrides(base: TomlTable, updates: TomlTable) -> TomlTable:
    """Merges tables, but replaces the budget, since an inherited limit could end a run early."""
    return _merge_tables(base | {"budget": {}} if "budget" in updates else base, updates)


def _merge_tables(base: TomlTable, updates: TomlTable) -> TomlTable:
    merged = dict(base)
    for key, value in updates.items():
        if isinstance(value, dict) and isinstance(base.get(key), dict):
            value = _merge_tables(base[key], value)
        merged[key] = value
    return merged
