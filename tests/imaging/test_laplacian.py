import numpy as np
import pytest

from mattekit.imaging.laplacian import solve_closed_form


def build_dense_laplacian(image, epsilon):
    """Builds the matrix of Equation 12 of Levin et al., window by window."""
    height, width, _ = image.shape
    indices = np.arange(height * width).reshape(height, width)
    laplacian = np.zeros((indices.size, indices.size))
    for y, x in np.ndindex(height - 2, width - 2):
        window = indices[y : y + 3, x : x + 3].ravel()
        colours = image.reshape(-1, 3)[window].astype(float)
        colours -= colours.mean(0)
        inverse = np.linalg.inv(colours.T @ colours / 9 + epsilon / 9 * np.eye(3))
        laplacian[np.ix_(window, window)] += np.eye(9) - (1 + colours @ inverse @ colours.T) / 9
    return laplacian


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("prior_weight", "epsilon", "tolerance"), [(0.01, 1e-4, 1e-3), (0.05, 1e-3, 1e-4)]
)
def test_solver_converges_to_dense_solution(seed, prior_weight, epsilon, tolerance):
    rng = np.random.default_rng(seed)
    image, alpha = rng.random((9, 12, 3), np.float32), rng.random((9, 12), np.float32)
    unknown_mask = rng.random(alpha.shape) < 0.6
    laplacian, is_unknown = build_dense_laplacian(image, epsilon), unknown_mask.ravel()
    system = laplacian[np.ix_(is_unknown, is_unknown)] + prior_weight * np.eye(is_unknown.sum())
    expected = alpha.copy()
    expected[unknown_mask] += np.linalg.solve(system, -(laplacian @ alpha.ravel())[is_unknown])
    assert np.abs(expected - alpha).max() > 0.1
    actual = solve_closed_form(image, alpha, unknown_mask, prior_weight, 100, epsilon)
    assert actual == pytest.approx(expected.clip(0, 1), abs=tolerance)
