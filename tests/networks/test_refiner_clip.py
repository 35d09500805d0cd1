import torch

from mattekit.networks.trimap_light import _clip_alpha


def test_clip_passes_only_gradients_towards_range():
    x = torch.tensor([1.5, 1.5, -0.5, -0.5, 0.5], requires_grad=True)
    target = torch.tensor([1.001, 0.2, -0.001, 0.8, 1.0])
    (_clip_alpha(x) - target).abs().sum().backward()
    assert x.grad.tolist() == [0, 1, 0, -1, -1]
