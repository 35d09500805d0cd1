"""A slow, literal SciPy implementation of the whole-image protocol."""

import numpy as np
from scipy import ndimage


def compute_reference_conn(predicted, truth):
    level = np.full(predicted.shape, -1.0)
    for threshold in range(1, 11):
        labels, _ = ndimage.label(
            (10 * np.minimum(predicted, truth).astype(int) >= 255 * threshold).T
        )  # by columns
        sizes = np.bincount(labels.ravel())[1:]
        largest = 1 + sizes.argmax() == labels.T if sizes.size else np.zeros(predicted.shape, bool)
        level[(level < 0) & ~largest] = (threshold - 1) / 10
    level[level < 0] = 1
    phi = [
        1 - np.where(matte / 255 - level >= 0.15, matte / 255 - level, 0)
        for matte in (predicted, truth)
    ]
    return np.abs(phi[0] - phi[1]).sum() / 1000


def compute_reference_scores(predicted, truth, trimap):
    """Returns all eight metrics of two uint8 mattes."""
    error = np.abs(predicted / 255 - truth / 255)
    gradients = [
        ndimage.gaussian_gradient_magnitude(matte / 255, 1.4) for matte in (predicted, truth)
    ]
    return {
        "sad": error.sum() / 1000,
        "mse": np.square(error).mean(),
        "mad": error.mean(),
        "grad": np.square(gradients[0] - gradients[1]).sum() / 10,
        "conn": compute_reference_conn(predicted, truth),
        "sad_fg": error[trimap == 255].sum() / 1000,
        "sad_bg": error[trimap == 0].sum() / 1000,
        "sad_t": np.abs(np.where(trimap == 128, predicted, trimap) / 255 - truth / 255).sum()
        / 1000,
    }
