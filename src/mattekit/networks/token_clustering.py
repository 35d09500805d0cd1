"""Soft clustering of a transformer's tokens, so that its later blocks process a quarter of them.

The method is that of Liang et al. 2022, "Expediting Large-Scale Vision Transformer for Dense
Prediction without Fine-tuning", here differentiable and trained with the network. Unlike pooled
cells, clusters follow the outlines of objects. It has no parameters.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

_ITERATIONS = 2  # of soft k-means
_SIMILARITY_SCALE = 12.0  # the inverse temperature of the cosine similarity
_DISTANCE_PENALTY = 0.05  # on the squared distance, in tokens, to a cluster's initial cell


def cluster_tokens(tokens: Tensor, height: int, width: int) -> tuple[Tensor, Tensor]:
    """Returns the cluster centres, (N, K, C), and each token's weights over them, (N, T, K).

    Args:
        tokens: (N, T, C) in row-major order, where T = `height` × `width` and K = T / 4.
        height: Of the token grid, even.
        width: Of the token grid, even.
    """
    features = F.normalize(tokens - tokens.mean(1, keepdim=True), dim=2)
    grid = features.reshape(features.shape[0], height // 2, 2, width // 2, 2, features.shape[2])
    centres = grid.sum(4).sum(2).flatten(1, 2)
    rows, columns = (_compute_cell_distances(length, tokens) for length in (height, width))
    distances = (rows[:, None, :, None] + columns[None, :, None, :]).flatten(2).flatten(0, 1)

    def assign_tokens(centres: Tensor) -> Tensor:
        similarity = features @ F.normalize(centres, dim=2).transpose(1, 2)
        return (_SIMILARITY_SCALE * similarity - _DISTANCE_PENALTY * distances).softmax(2)

    weights = assign_tokens(centres)
    for _ in range(_ITERATIONS):
        members = (weights / weights.sum(1, keepdim=True).clamp(min=1e-6)).transpose(1, 2)
        weights = assign_tokens(members @ features)
    return (members @ tokens).to(tokens.dtype), weights


def _compute_cell_distances(length: int, reference: Tensor) -> Tensor:
    """Returns the squared distances from the tokens of one axis to its cells, (L, L / 2)."""
    positions = torch.arange(length, device=reference.device).float()
    return (positions[:, None] - positions[None, ::2] - 0.5).square()
