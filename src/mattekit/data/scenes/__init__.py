"""Synthetic product scenes with exact mattes. docs/composition.md describes them."""

from mattekit.data.scenes.assets import ForegroundSet, SceneAssets, load_assets
from mattekit.data.scenes.rendering import Scene, render_scene
from mattekit.data.scenes.writing import write_scenes

__all__ = ["ForegroundSet", "Scene", "SceneAssets", "load_assets", "render_scene", "write_scenes"]
