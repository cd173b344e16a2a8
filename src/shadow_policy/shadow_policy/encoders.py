"""From a camera's pictures to features."""

from functools import cache
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shadow_policy.config import EncoderConfig
from shadow_policy.layers import Norm, Patches


def _norm(config: EncoderConfig, channels: int, activation: Literal["none", "relu"] = "relu") -> Norm:
    inner = nn.BatchNorm2d(channels) if config.has_batch_norm else nn.GroupNorm(max(1, channels // 16), channels)
    return Norm(inner, activation)


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, config: EncoderConfig) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1, self.norm1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), _norm(config, outputs)
        self.conv2, self.norm2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), _norm(config, outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([nn.Conv2d(inputs, outputs, 1, stride, bias=False), _norm(config, outputs, "none")])

    def forward(self, x: Tensor) -> Tensor:
        return self.norm2(self.conv2(self.norm1(self.conv1(x))), skip=self.downsample(x))


def resnet18(config: EncoderConfig) -> nn.Sequential:
    """He et al. 2016, without the classifier."""
    width = config.width
    stem = [nn.Conv2d(3, width, 7, 2, 3, bias=False), _norm(config, width), nn.MaxPool2d(3, 2, 1)]
    stages = [
        nn.Sequential(BasicBlock(max(width, c // 2), c, config), BasicBlock(c, c, config))
        for c in (width, 2 * width, 4 * width, 8 * width)
    ]
    network = nn.Sequential(*stem, *stages)
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
    return network


def plain(config: EncoderConfig, frames: int) -> nn.Sequential:
    """It takes pixels as they are, since its first BatchNorm would undo any scale and offset."""
    (side, *strides), width = config.strides, config.width
    layers = [Patches(side), nn.Conv2d(3 * frames * side**2, width, 1, bias=False), _norm(config, width)]
    for stride in strides:
        layers += [nn.Conv2d(width, width, 3, stride, 1, bias=False), _norm(config, width)]
    return nn.Sequential(*layers)


@cache
@torch.inference_mode(False)  # since training may get the same tensor
def _grid(size: torch.Size, device: torch.device) -> Tensor:
    rows, columns = (torch.linspace(-1, 1, count, device=device) for count in size)
    return torch.stack(torch.meshgrid(columns, rows, indexing="xy")).flatten(1)


class SpatialSoftmax(nn.Module):
    """Where each of some learned features is expected to be: x and y in turn, from -1 to 1."""

    def __init__(self, channels: int, keypoints: int) -> None:
        super().__init__()
        self.scores = nn.Linear(channels, keypoints, bias=False)  # a softmax is blind to a bias

    def forward(self, x: Tensor) -> Tensor:
        grid, scores = _grid(x.shape[2:], x.device), self.scores(x.permute(0, 2, 3, 1)).flatten(1, 2)
        with torch.autocast(x.device.type, enabled=False):  # half precision would round a keypoint to a pixel
            return torch.bmm(grid.expand(len(x), -1, -1), scores.float().softmax(1)).mT.flatten(1)


class Encoder(nn.Module):
    scale: Tensor  # what a ResNet sees is pixel * scale + offset, for each colour
    offset: Tensor

    def __init__(self, config: EncoderConfig, frames: int) -> None:
        super().__init__()
        self.config, self.stacked = config, frames if config.backbone == "plain" else 1
        self.register_buffer("scale", torch.full((3,), 2 / 255))
        self.register_buffer("offset", torch.full((3,), -1.0))
        if config.backbone == "plain":
            self.backbone, channels = plain(config, frames), config.width
        else:
            self.backbone, channels = resnet18(config), 8 * config.width
        self.features = channels if config.keypoints is None else config.features
        head: list[nn.Module] = [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
        if config.keypoints is not None:
            numbers = 2 * config.keypoints
            head = [SpatialSoftmax(channels, config.keypoints), nn.Linear(numbers, self.features), nn.ReLU()]
            if config.backbone == "plain":
                # Untrained keypoints all sit near the centre. Normalising them makes their small motions count.
                head.insert(1, nn.BatchNorm1d(numbers))
                head.append(nn.Linear(self.features, self.features))
        self.head = nn.Sequential(*head)

    def forward(self, images: Tensor, shifts: Tensor | None = None) -> Tensor:
        """(batch, frames, height, width, 3) uint8 to (batch, frames, features); stacked frames count as one.

        `shifts` (batch, frames, 2), from 0 to 1, places each crop; without them it is central.
        """
        config, batch = self.config, len(images)
        if config.resize:
            x = images.flatten(0, 1).permute(0, 3, 1, 2).float()
            x = F.interpolate(x, config.resize[::-1], mode="bilinear", antialias=config.antialias)
            images = x.permute(0, 2, 3, 1).unflatten(0, (batch, -1))
        if config.crop:
            images = self._crop(images, config.crop, shifts)
        if config.backbone != "plain":
            # Whole rows at a time: broadcasting over three colours is several times slower.
            rows, columns = images.flatten(0, 1).flatten(2).float(), images.shape[3]
            rows = torch.addcmul(self.offset.repeat(columns), rows, self.scale.repeat(columns))
            images = rows.unflatten(2, (columns, 3)).permute(0, 3, 1, 2)
        return self.head(self.backbone(images)).view(batch, -1, self.features)

    def _crop(self, images: Tensor, size: tuple[int, int], shifts: Tensor | None) -> Tensor:
        (width, height), (batch, frames, rows, columns, _) = size, images.shape
        if shifts is None:
            top, left = round((rows - height) / 2), round((columns - width) / 2)
            return images[:, :, top : top + height, left : left + width]
        shifts = shifts[:, :: self.stacked].expand(batch, frames, 2).flatten(0, 1)  # stacked frames move together
        tops, lefts = (shifts[:, 0] * (rows - height + 1)).long(), (shifts[:, 1] * (columns - width + 1)).long()
        windows = images.flatten(0, 1).flatten(2).unfold(1, height, 1).unfold(2, 3 * width, 3)
        return windows[torch.arange(len(tops), device=tops.device), tops, lefts].view(batch, frames, height, width, 3)
