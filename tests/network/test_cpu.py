"""The CPU kernels against torch's own layers in fp64."""

import copy

import pytest
import torch
from torch import nn

from shadow_policy.config import DenoiserConfig, EncoderConfig, Input, NetworkConfig
from shadow_policy.cpu import layers
from shadow_policy.cpu.frozen import PackedConvolution, Replay
from shadow_policy.cpu.plans import plan_for
from shadow_policy.layers import Norm, Patches
from shadow_policy.network import DiffusionPolicy
from shadow_policy.policy import accelerate

CONVOLUTIONS = {
    "winograd_ragged": (lambda: nn.Conv2d(32, 48, 3, 1, 1), (3, 32, 19, 11), True),
    "winograd_tiny": (lambda: nn.Conv2d(64, 32, 3, 1, 1, bias=False), (9, 64, 3, 1), True),
    "winograd_in_time": (lambda: nn.Conv1d(128, 144, 5, padding=2), (8, 128, 6), True),
    "strided": (lambda: nn.Conv2d(16, 32, 3, 2, 1), (3, 16, 9, 8), False),
    "shortcut": (lambda: nn.Conv2d(32, 64, 1, 2, bias=False), (2, 32, 5, 4), False),
    "first": (lambda: nn.Conv1d(10, 32, 5, padding=2), (3, 10, 2), False),
    "last": (lambda: nn.Conv1d(32, 7, 1), (1, 32, 6), False),
    "down": (lambda: nn.Conv1d(48, 48, 3, 2, 1), (2, 48, 8), False),
    "alone": (lambda: nn.Conv1d(53, 40, 5, padding=2), (1, 53, 7), False),
    "alone_down": (lambda: nn.Conv1d(128, 32, 3, 2, 1), (1, 128, 9), False),
    "up": (lambda: nn.ConvTranspose1d(32, 16, 4, 2, 1), (3, 32, 4), False),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def assert_close(ours, reference, share=5e-5):
    assert ours.shape == reference.shape
    assert (ours - reference).abs().max() <= share * reference.abs().max()


def assert_same_gradients(layer, **inputs):
    reference, weights, results = copy.deepcopy(layer).double(), None, []
    layers.speed_up_training(layer)
    assert "forward" in vars(layer)
    for module, kind in ((reference, torch.float64), (layer, torch.float32)):
        leaves = {name: value.to(kind, copy=True).requires_grad_() for name, value in inputs.items()}
        out = module(leaves["x"], **{name: value for name, value in leaves.items() if name != "x"})
        weights = torch.randn_like(out) if weights is None else weights.float()
        results.append([out, *torch.autograd.grad(out, [*leaves.values(), *module.parameters()], weights)])
    for wanted, got in zip(*results, strict=True):
        assert_close(got, wanted)


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_convolution_and_its_gradients(case, chunked, monkeypatch):
    make, shape, winograd = CONVOLUTIONS[case]
    if chunked:
        monkeypatch.setattr(layers, "CHUNK_NUMBERS", 0)
        monkeypatch.setattr(layers, "CHUNK_ROWS", 2 * plan_for(make(), shape).tiles)
    assert (plan_for(make(), shape).planes > 1) == winograd
    assert_same_gradients(make(), x=torch.randn(shape))


@pytest.mark.parametrize(("half", "share"), [(False, 5e-5), (True, 1e-3)])
@pytest.mark.parametrize("case", CONVOLUTIONS)
def test_packed_convolution(case, half, share):
    make, shape, _ = CONVOLUTIONS[case]
    layer, x = make(), torch.randn(shape)
    assert_close(PackedConvolution(layer, half)(x), copy.deepcopy(layer).double()(x.double()), share)


@pytest.mark.parametrize(
    ("activation", "terms"),
    [("none", ""), ("relu", ""), ("relu", "skip"), ("mish", "skip"), ("mish", "shift"), ("mish", "scale shift")],
)
def test_norm_and_its_gradients(activation, terms):
    layer = Norm(nn.GroupNorm(4, 48), activation)
    nn.init.normal_(layer.inner.weight, std=30)  # far into both tails of Mish
    nn.init.normal_(layer.inner.bias)
    inputs = {name: torch.randn(3, 48, 7 if name == "skip" else 1) for name in terms.split()}
    assert_same_gradients(layer, x=5 + torch.randn(3, 48, 7), **inputs)


@pytest.mark.parametrize("activation", ["relu", "mish"])
def test_norm_does_not_hide_a_nan(activation):
    x = torch.randn(1, 16, 4).index_fill(2, torch.tensor(0), torch.nan)
    assert layers.normalise(Norm(nn.GroupNorm(1, 16), activation), x, None, None, None)[0].isnan().all()


def test_patches_make_a_strided_convolution():
    images, conv = torch.randint(256, (2, 2, 14, 21, 3), dtype=torch.uint8), nn.Conv2d(6, 5, 4, 4, bias=False)
    patches = layers.cut_patches(Patches(4), images)
    assert torch.equal(patches, Patches(4)(images))
    weight = conv.weight.unflatten(1, (2, 3)).permute(0, 1, 3, 4, 2).flatten(1)
    stacked = torch.cat(images.unbind(1), 3).permute(0, 3, 1, 2).float()
    assert_close(torch.einsum("bcyx,oc->boyx", patches, weight), conv(stacked))


@pytest.mark.parametrize(("channels", "replayed"), [((32, 64, 128), True), ((8, 24), False)])
@pytest.mark.parametrize("threads", [1, 2])
def test_the_fast_network_follows_new_inputs(channels, replayed, threads):
    encoder, denoiser = EncoderConfig(width=32, crop=(76, 60)), DenoiserConfig(channels=channels)
    plain = DiffusionPolicy(NetworkConfig(inputs=[Input(camera="c")], encoder=encoder, denoiser=denoiser)).eval()
    fast, before = accelerate(plain, half=False), torch.get_num_threads()
    assert isinstance(fast.denoiser, Replay) == replayed
    torch.set_num_threads(threads)
    try:
        for _ in range(2):
            images = {"c": torch.randint(256, (1, 2, 64, 84, 3), dtype=torch.uint8)}
            inputs = (images, torch.zeros(1, 2, 0), torch.randn(1, 16, 10))
            assert_close(fast.sample(*inputs), plain.sample(*inputs), 2e-4)
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)


def test_the_fast_plain_encoder_follows_new_inputs():
    encoder = EncoderConfig(backbone="plain", width=32, strides=(4, 2, 1), crop=(72, 60))
    config = NetworkConfig(inputs=[Input(camera="c")], encoder=encoder, denoiser=DenoiserConfig(channels=(16,)))
    plain, pictures = DiffusionPolicy(config), torch.randint(256, (4, 2, 64, 84, 3), dtype=torch.uint8)
    for weight in plain.encoders.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    with torch.no_grad():
        plain.encoders[0](pictures)  # gives BatchNorm statistics
        fast = accelerate(plain.eval(), half=False).encoders[0]
        assert isinstance(fast.backbone, Replay)
        for one in pictures.split(1):
            assert_close(fast(one), plain.encoders[0](one))
