"""Skeletons of a hand that holds an object. The unit of length is the width of a finger."""

from dataclasses import dataclass

import numpy as np

from mattekit.data.scenes.geometry import Array, create_direction
from mattekit.data.scenes.sampler import Sampler

_FINGER_LENGTHS = 0.95, 1.0, 0.93, 0.72


@dataclass(frozen=True)
class Limb:
    joints: Array  # (N, 3): x, y and radius
    front_index: int = 99  # the first segment that lies in front of the object
    is_digit: bool = False


@dataclass(frozen=True)
class Skeleton:
    limbs: list[Limb]
    wrist: Array  # x, y
    arm_direction: Array  # a unit vector from the wrist to the elbow


def create_skeleton(sampler: Sampler, grip: str, points: Array) -> Skeleton:
    """Returns a hand whose arm comes from the lower right.

    Args:
        grip: "wrap" (the palm behind the object), "clasp" (the back of the hand in front),
            "pinch" (from below) or "palm" (the object stands on the open hand).
        points: A sample of the object's opaque pixels, (N, 2), centred on the origin.
    """

    def get_edges(y: float) -> tuple[float, float]:
        distances = np.abs(points[:, 1] - y)
        columns = points[distances <= distances.min() + 0.4, 0]
        return columns.min(), columns.max()

    bottom, spread = points[:, 1].max(), sampler.sample_uniform(0.98, 1.25)
    y = max(0, bottom - sampler.sample_uniform(1.8, 4))
    left, right = get_edges(y)
    fingers: list[list[tuple[float, float]]] = []
    if grip == "wrap":
        wrist, angle = (right + 1.0, y + 4.3), sampler.sample_uniform(0.5, 1.6)
        reach = sampler.sample_uniform(0.7, 1.9)
        for index, length in enumerate(_FINGER_LENGTHS):
            row = y - 1.7 + index * spread
            edge = get_edges(row)[0]
            fingers.append(
                [
                    (right - 1, row + 0.7),
                    (edge - 0.3 * length, row),
                    (edge + 0.3, row + 0.1),
                    (edge + 0.3 + reach * length**2, row + 0.4),
                ]
            )
        lean = sampler.sample_uniform(0, 1)
        thumb = [
            (right + 1.15, y + 2.2),
            (right + 0.95, y + 0.3),
            (right + 0.55 - 0.6 * lean, y - 1),
            (right + 0.3 - 1.4 * lean, y - 2.1 + 0.5 * lean),
        ]
        finger_front, thumb_front = 1, 0
    elif grip == "clasp":
        angle = sampler.sample_uniform(0.1, 1.1)
        wrist = right + 4.6, y + 0.6 + 2.2 * angle
        for index, length in enumerate(_FINGER_LENGTHS):
            knuckle = np.array([right + 0.7 + 0.13 * (index - 1) ** 2, y - 1.4 + index * 0.98])
            angles = (
                np.pi
                + 0.5 * angle
                - (index - 1.5) * (spread - 0.95) * 0.7
                - np.array([0, 0.2, 0.4])
            )
            steps = create_direction(angles) * length * np.array([[1.9], [1.15], [0.85]])
            fingers.append(np.vstack([knuckle, steps]).cumsum(0).tolist())
        thumb = [
            (right + 3.4, y - 0.3 + angle),
            (right + 2, y - 2),
            (right + 0.7, y - 3),
            (right - 0.5, y - 3.4),
        ]
        finger_front, thumb_front = 0, 99
    elif grip == "pinch":
        left, right = get_edges(bottom - 1.2)
        middle, base = (left + right) / 2, bottom + sampler.sample_uniform(-0.6, 1.2)
        wrist, angle = (middle + 0.4, base + 4.8), sampler.sample_uniform(0.9, 1.9)
        for index in range(4):
            tip_y = bottom - 2.9 + index * 0.8 * spread
            edge = get_edges(tip_y)[0]
            fingers.append(
                [
                    (middle - 0.5 - 0.4 * index, base + 0.3 * index + 0.4),
                    (edge - 0.75 - 0.17 * index, (tip_y + base) / 2 + 0.2),
                    (edge - 0.5 - 0.1 * index, tip_y + 0.45),
                    (edge + 0.15, tip_y - 0.15),
                ]
            )
        thumb = [
            (middle + 1.4, base + 2.9),
            (max(right, middle + 1.5) + 0.55, base + 1),
            (right + 0.6, bottom - 0.6),
            (right - 0.05, bottom - 1.7),
        ]
        finger_front, thumb_front = 2, 1
    else:
        middle = sum(get_edges(bottom - 0.3)) / 2
        wrist, angle = (middle + 3.9, bottom + 0.9), sampler.sample_uniform(-0.1, 0.8)
        curl = sampler.sample_uniform(0.05, 0.4)
        for index, length in enumerate(_FINGER_LENGTHS):
            angles = np.pi - (index - 1.5) * 0.09 * spread + curl * np.arange(3)
            steps = create_direction(angles) * length * np.array([[1.9], [1.2], [0.95]])
            fingers.append(
                np.vstack([(middle - 0.9, bottom - 0.4 + 0.55 * index), steps]).cumsum(0).tolist()
            )
        thumb = [
            (middle + 2.7, bottom + 0.2),
            (middle + 1.7, bottom - 1),
            (middle + 0.9, bottom - 1.9),
            (middle + 0.1, bottom - 2.7),
        ]
        finger_front = thumb_front = 99

    def create_joints(positions: object, radii: object) -> Array:
        return np.column_stack([np.array(positions), np.array(radii)])

    direction, build = create_direction(angle), sampler.sample_uniform(0.88, 1.1)
    arm = np.array(wrist) + direction * np.array([[0], [1.5], [8], [80]])
    limbs = [Limb(create_joints(arm, np.array([1.45, 1.38, 2.0, 2.9]) * build))]
    for index, finger in enumerate(fingers):
        radii = np.array([0.6, 0.53, 0.47, 0.41]) * build * (0.88 if index == 3 else 1)
        limbs.append(
            Limb(
                create_joints([wrist, finger[0]], [1.4 * build, 0.72]),
                finger_front if grip == "clasp" else 99,
            )
        )
        limbs.append(
            Limb(create_joints(sampler.rng.normal(finger, 0.05), radii), finger_front, True)
        )
    limbs.append(
        Limb(
            create_joints([wrist, *thumb], np.array([1.35, 1.15, 0.72, 0.57, 0.47]) * build),
            thumb_front + 1,
            True,
        )
    )
    return Skeleton(limbs, np.array(wrist), direction)
