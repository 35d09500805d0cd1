"""Curves and projections. Points are (N, 2) arrays of (x, y), with y pointing down."""

from collections.abc import Callable
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
type Size = tuple[int, int]  # width, height


def create_direction(angle: ArrayLike) -> Array:
    """Returns the unit vector for each `angle`, in radians clockwise from the x axis."""
    angles: Array = np.asarray(angle, float)
    return np.stack([np.cos(angles), np.sin(angles)], -1)


def create_ellipse(
    centre: ArrayLike,
    radii: ArrayLike,
    start: float = 0.0,
    stop: float = 2 * np.pi,
    *,
    exponent: float = 2.0,
    count: int = 64,
) -> Array:
    """Returns an arc of a superellipse, which approaches a rectangle as `exponent` grows."""
    directions = create_direction(np.linspace(start, stop, count))
    norms = (np.abs(directions) ** exponent).sum(1, keepdims=True) ** (1 / exponent)
    return np.asarray(centre) + directions / norms * np.asarray(radii)


def smooth_curve(points: ArrayLike, closed: bool = False, iterations: int = 3) -> Array:
    """Rounds the corners of a polyline by Chaikin's algorithm."""
    curve = np.asarray(points, float)
    for _ in range(iterations):
        starts, stops = (curve, np.roll(curve, -1, 0)) if closed else (curve[:-1], curve[1:])
        cuts = np.stack([0.75 * starts + 0.25 * stops, 0.25 * starts + 0.75 * stops], 1)
        cuts = cuts.reshape(-1, curve.shape[1])
        curve = cuts if closed else np.vstack([curve[0], cuts, curve[-1]])
    return curve


def rotate_points(points: ArrayLike, angle: float) -> Array:
    """Rotates `points` clockwise about the origin by `angle` radians."""
    return np.asarray(points) @ create_direction([angle, angle + np.pi / 2])


def create_projection(
    yaw: float, pitch: float, centre: ArrayLike = (500, 500), scale: float = 210.0
) -> Callable[[ArrayLike], Array]:
    """Returns a perspective projection of (N, 3) points near the origin, at `scale` px a unit."""
    rotation = cv2.Rodrigues(np.array([pitch, 0, 0.0]))[0]
    rotation = rotation @ cv2.Rodrigues(np.array([0, yaw, 0.0]))[0]

    def project(points: ArrayLike) -> Array:
        rotated = np.asarray(points, float) @ rotation.T
        return np.asarray(centre) + scale * rotated[:, :2] * 8 / (8 + rotated[:, 2:])

    return project


def compute_signed_area(polygon: Array) -> float:
    """Returns the area of `polygon`, which is positive if its points run clockwise."""
    return cv2.contourArea(polygon.astype(np.float32), oriented=True)
