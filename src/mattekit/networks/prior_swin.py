"""MatteFormer's encoder: Swin-Tiny whose windows also attend to a prior token per trimap region.

Layers have the names of timm's Swin, whose ImageNet weights they load. Features are (N, H, W, C).
"""

import torch
from timm.layers import DropPath, Mlp
from torch import Tensor, nn
from torch.nn import functional as F

from mattekit.networks.backbones import create_timm_model

WIDTHS = (96, 192, 384, 768)
_DEPTHS = (2, 2, 6, 2)
_WINDOW, _SHIFT, _HEAD_WIDTH = 7, 3, 32
_OFFSET_COUNT = (2 * _WINDOW - 1) ** 2


def _partition_windows(x: Tensor, rows: int, columns: int) -> Tensor:
    """Rearranges (N, H, W, C) to (N, windows, 49, C)."""
    grid = x.unflatten(2, (columns, _WINDOW)).unflatten(1, (rows, _WINDOW))
    return grid.permute(0, 1, 3, 2, 4, 5).flatten(3, 4).flatten(1, 2)


def _roll_tokens(x: Tensor, shift: int) -> Tensor:
    x = torch.cat([x[:, shift:], x[:, :shift]], 1)
    return torch.cat([x[:, :, shift:], x[:, :, :shift]], 2)


class PriorAttention(nn.Module):
    index: Tensor

    def __init__(self, width: int, prior_count: int) -> None:
        super().__init__()
        self.head_count = width // _HEAD_WIDTH
        self.qkv, self.proj = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.relative_position_bias_table = nn.Parameter(
            torch.empty(_OFFSET_COUNT + prior_count, self.head_count)
        )
        nn.init.xavier_normal_(self.relative_position_bias_table)
        y, x = torch.cartesian_prod(torch.arange(_WINDOW), torch.arange(_WINDOW)).T
        offsets = (y[:, None] - y + _WINDOW - 1) * (2 * _WINDOW - 1) + x[:, None] - x + _WINDOW - 1
        prior_indices = (_OFFSET_COUNT + torch.arange(prior_count)).expand(_WINDOW**2, -1)
        self.register_buffer("index", torch.cat([offsets, prior_indices], 1), persistent=False)

    def forward(
        self, windows: Tensor, priors: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """Returns the residuals of the window tokens and of the priors, which are not queries.

        Args:
            windows: Tokens, (N, windows, 49, C).
            priors: Prior tokens, (N, P, C).
            mask: Added to the attention logits, (1, windows, 49, 49).
        """

        def project_qkv(tokens: Tensor) -> tuple[Tensor, ...]:
            qkv = self.qkv(tokens).unflatten(3, (3, self.head_count, _HEAD_WIDTH))
            return qkv.permute(3, 0, 1, 4, 2, 5).unbind(0)

        q, k, v = project_qkv(windows)
        _, prior_k, prior_v = project_qkv(priors[:, None])
        window_scores = q @ k.transpose(3, 4) * _HEAD_WIDTH**-0.5
        if mask is not None:
            window_scores = window_scores + mask[:, :, None]
        scores = torch.cat([window_scores, q @ prior_k.transpose(3, 4) * _HEAD_WIDTH**-0.5], 4)
        bias = self.relative_position_bias_table[self.index].permute(2, 0, 1)
        weights = (scores + bias).softmax(4)
        attended = weights[..., : _WINDOW**2] @ v + weights[..., _WINDOW**2 :] @ prior_v
        prior_values = prior_v[:, 0].transpose(1, 2).flatten(2)
        return self.proj(attended.transpose(2, 3).flatten(3)), self.proj(prior_values)


class PriorBlock(nn.Module):
    """Block `index` of a stage. It appends three prior tokens to those of the earlier blocks."""

    def __init__(self, width: int, index: int, drop_rate: float) -> None:
        super().__init__()
        self.is_shifted = index % 2 == 1
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = PriorAttention(width, 3 * (index + 1))
        self.mlp, self.drop = Mlp(width, 4 * width), DropPath(drop_rate)

    def forward(self, x: Tensor, regions: Tensor, memory: Tensor | None) -> tuple[Tensor, Tensor]:
        """Returns the updated tokens and priors.

        Args:
            x: Tokens, (N, H, W, C).
            regions: Weights, (N, 3, H·W). A row sums to 1, or to 0 if its trimap class is absent.
            memory: The prior tokens of the earlier blocks, (N, P, C).
        """
        priors = regions @ x.flatten(1, 2)
        priors = priors if memory is None else torch.cat([memory, priors], 1)
        height, width = x.shape[1:3]
        rows, columns = (height + _WINDOW - 1) // _WINDOW, (width + _WINDOW - 1) // _WINDOW
        y = F.pad(self.norm1(x), (0, 0, 0, columns * _WINDOW - width, 0, rows * _WINDOW - height))
        mask = None
        if self.is_shifted:
            y, mask = _roll_tokens(y, _SHIFT), _make_shift_mask(rows, columns, x)
        y, prior_residual = self.attn(
            _partition_windows(y, rows, columns), self.norm1(priors), mask
        )
        y = y.unflatten(2, (_WINDOW, _WINDOW)).unflatten(1, (rows, columns))
        y = y.permute(0, 1, 3, 2, 4, 5).flatten(3, 4).flatten(1, 2)
        if self.is_shifted:
            y = _roll_tokens(y, -_SHIFT)
        x = x + self.drop(y.narrow(1, 0, height).narrow(2, 0, width))
        priors = priors + self.drop(prior_residual)
        x, priors = (tokens + self.drop(self.mlp(self.norm2(tokens))) for tokens in (x, priors))
        return x, priors


def _make_shift_mask(rows: int, columns: int, reference: Tensor) -> Tensor:
    """Returns −100 for tokens that share a window only through the cyclic shift, else 0."""
    wrapped_y, wrapped_x = (
        (torch.arange(length, device=reference.device) >= length - _SHIFT).to(reference.dtype)
        for length in (rows * _WINDOW, columns * _WINDOW)
    )
    region_ids = _partition_windows(
        (2 * wrapped_y[:, None] + wrapped_x)[None, :, :, None], rows, columns
    )
    return (region_ids != region_ids.transpose(2, 3)).to(reference.dtype) * -100


class _PatchMerging(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm, self.reduction = nn.LayerNorm(4 * width), nn.Linear(4 * width, 2 * width, False)

    def forward(self, x: Tensor) -> Tensor:
        cells = [x[:, 0::2, 0::2], x[:, 1::2, 0::2], x[:, 0::2, 1::2], x[:, 1::2, 1::2]]
        return self.reduction(self.norm(torch.cat(cells, 3)))


class _Stage(nn.Module):
    def __init__(self, index: int) -> None:
        super().__init__()
        width, block_offset = WIDTHS[index], sum(_DEPTHS[:index])
        self.downsample = _PatchMerging(width // 2) if index else nn.Identity()
        self.blocks = nn.ModuleList(
            PriorBlock(width, i, 0.3 * (block_offset + i) / (sum(_DEPTHS) - 1))
            for i in range(_DEPTHS[index])
        )

    def forward(self, x: Tensor, classes: Tensor) -> Tensor:
        x, memory = self.downsample(x), None
        regions = classes.flatten(2)
        regions = regions / (regions.sum(2, keepdim=True) + 1e-9)
        for block in self.blocks:
            x, memory = block(x, regions, memory)
        return x


class PriorSwin(nn.Module):
    def __init__(self, pretrained: bool) -> None:
        super().__init__()
        embedding = nn.Conv2d(6, WIDTHS[0], 4, 4)
        nn.init.xavier_normal_(embedding.weight)
        self.patch_embed = nn.ModuleDict({"proj": embedding, "norm": nn.LayerNorm(WIDTHS[0])})
        self.layers = nn.ModuleList(_Stage(index) for index in range(4))
        self.output_norms = nn.ModuleList(nn.LayerNorm(width) for width in WIDTHS)
        if pretrained:
            self.load_swin(create_timm_model("swin_tiny_patch4_window7_224.ms_in1k", True))

    def load_swin(self, swin: nn.Module) -> None:
        """Copies Swin's weights. The trimap's input weights and the priors' biases stay random."""
        state = self.state_dict()
        for name, tensor in swin.state_dict().items():
            if name.startswith(("patch_embed.", "layers.")):
                state[name][tuple(slice(length) for length in tensor.shape)] = tensor

    def forward(self, x: Tensor) -> list[Tensor]:
        """Maps (N, 6, H, W) to the embedding and each stage's features, (N, C, h, w)."""
        tokens = self.patch_embed["norm"](self.patch_embed["proj"](x).permute(0, 2, 3, 1))
        features = [tokens]
        for index, (stage, norm) in enumerate(zip(self.layers, self.output_norms, strict=True)):
            stride = 4 * 2**index
            tokens = stage(tokens, x[:, 3:, ::stride, ::stride])
            features.append(norm(tokens))
        return [feature.permute(0, 3, 1, 2) for feature in features]
