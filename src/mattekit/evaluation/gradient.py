"""Gradient magnitudes for the Grad error of Rhemann et al. 2009, as each benchmark computes them.

Mattes are (H, W) float32 in [0, 1]. The results are (H, W) float32.
"""

import cv2
import numpy as np

from mattekit.imaging.arrays import Float32Array

_SIGMA = 1.4
KERNEL_RADIUS = 6  # of the larger filter


def _make_gaussian_kernels(radius: int) -> tuple[Float32Array, Float32Array]:
    """Returns a Gaussian kernel that sums to 1, and its derivative."""
    offsets = np.arange(-radius, radius + 1)
    gaussian = np.exp(-0.5 * (offsets / _SIGMA) ** 2)
    gaussian /= gaussian.sum()
    return gaussian, gaussian * offsets / _SIGMA**2


def _compute_magnitude(
    matte: Float32Array, gaussian: Float32Array, derivative: Float32Array, border: int
) -> Float32Array:
    x_gradient = cv2.sepFilter2D(matte, -1, derivative, gaussian, borderType=border)
    y_gradient = cv2.sepFilter2D(matte, -1, gaussian, derivative, borderType=border)
    # cv2.magnitude rounds by the alignment of its arrays, so scores would vary between runs.
    np.square(x_gradient, out=x_gradient)
    np.add(x_gradient, np.square(y_gradient, out=y_gradient), out=x_gradient)
    return np.asarray(np.sqrt(x_gradient, out=x_gradient))


def compute_scipy_gradient(matte: Float32Array) -> Float32Array:
    """Computes the equivalent of `scipy.ndimage.gaussian_gradient_magnitude`."""
    return _compute_magnitude(matte, *_make_gaussian_kernels(KERNEL_RADIUS), cv2.BORDER_REFLECT)


def compute_matlab_gradient(matte: Float32Array) -> Float32Array:
    """Min-max normalises `matte`, and filters it with kernels of unit L2 norm."""
    low, high = matte.min(), matte.max()
    normalised = (matte - low) / (high - low) if high > low else np.zeros_like(matte)
    gaussian, derivative = (kernel / np.linalg.norm(kernel) for kernel in _make_gaussian_kernels(4))
    return _compute_magnitude(normalised, gaussian, derivative, cv2.BORDER_REPLICATE)
