"""From a camera's pictures to features."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from shadow_policy.config import EncoderConfig


def _norm(config: EncoderConfig, channels: int) -> nn.Module:
    return nn.GroupNorm(max(1, channels // 16), channels) if config.norm == "group" else nn.BatchNorm2d(channels)


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int, config: EncoderConfig) -> None:
        super().__init__()
        stride = 1 if inputs == outputs else 2
        self.conv1, self.norm1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), _norm(config, outputs)
        self.conv2, self.norm2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), _norm(config, outputs)
        shortcut = [nn.Conv2d(inputs, outputs, 1, stride, bias=False), _norm(config, outputs)] if stride > 1 else []
        self.downsample = nn.Sequential(*shortcut)

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm2(self.conv2(self.norm1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


def resnet18(config: EncoderConfig) -> nn.Sequential:
    """He et al. 2016, without the classifier. Pooling comes before the first ReLU: the same result for less work."""
    width = config.width
    stem = [nn.Conv2d(3, width, 7, 2, 3, bias=False), _norm(config, width), nn.MaxPool2d(3, 2, 1), nn.ReLU(True)]
    stages = [
        nn.Sequential(BasicBlock(max(width, c // 2), c, config), BasicBlock(c, c, config))
        for c in (width, 2 * width, 4 * width, 8 * width)
    ]
    network = nn.Sequential(*stem, *stages)
    for module in network.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
    return network


def plain(config: EncoderConfig, inputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for stride in config.strides:
        kernel, padding = (3, 1) if layers else (stride, 0)
        conv = nn.Conv2d(inputs, config.width, kernel, stride, padding, bias=False)
        layers += [conv, nn.BatchNorm2d(config.width), nn.ReLU(True)]
        inputs = config.width
    return nn.Sequential(*layers)


class SpatialSoftmax(nn.Module):
    """Where each of some learned features is expected to be: x and y in turn, from -1 to 1."""

    def __init__(self, channels: int, keypoints: int) -> None:
        super().__init__()
        self.scores = nn.Linear(channels, keypoints, bias=False)  # a softmax is blind to a bias

    def forward(self, x: Tensor) -> Tensor:
        rows, columns = (torch.linspace(-1, 1, count, device=x.device) for count in x.shape[2:])
        grid = torch.stack(torch.meshgrid(columns, rows, indexing="xy")).flatten(1)
        scores = self.scores(x.permute(0, 2, 3, 1)).flatten(1, 2)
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
            self.backbone, channels = plain(config, 3 * frames), config.width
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
        batch, _, height, width, _ = images.shape
        if self.stacked > 1:
            x = torch.cat(images.unbind(1), 3).permute(0, 3, 1, 2)
        else:
            x = images.view(-1, height, width, 3).permute(0, 3, 1, 2)
        if self.config.resize:
            x = F.interpolate(x.float(), self.config.resize[::-1], mode="bilinear", antialias=self.config.antialias)
        if self.config.crop:
            x = self._crop(x, self.config.crop, None if shifts is None else shifts[:, :: self.stacked].flatten(0, 1))
        x = x.float()
        if self.config.backbone != "plain":  # whose first BatchNorm would undo any scale and offset
            # Whole rows at a time: broadcasting over three colours is several times slower.
            rows, columns = x.permute(0, 2, 3, 1).flatten(2), x.shape[3]
            rows = torch.addcmul(self.offset.repeat(columns), rows, self.scale.repeat(columns))
            x = rows.unflatten(2, (columns, 3)).permute(0, 3, 1, 2)
        return self.head(self.backbone(x)).view(batch, -1, self.features)

    def _crop(self, x: Tensor, size: tuple[int, int], shifts: Tensor | None) -> Tensor:
        width, height = size
        spare_rows, spare_columns = x.shape[2] - height, x.shape[3] - width
        if shifts is None:
            centre = round if self.config.crop_rounding == "even" else int
            top, left = centre(spare_rows / 2), centre(spare_columns / 2)
            return x[:, :, top : top + height, left : left + width]
        tops, lefts = (shifts[:, 0] * (spare_rows + 1)).long(), (shifts[:, 1] * (spare_columns + 1)).long()
        windows = x.permute(0, 2, 3, 1).unfold(1, height, 1).unfold(2, width, 1).permute(0, 1, 2, 4, 5, 3)
        return windows[torch.arange(len(x), device=x.device), tops, lefts].permute(0, 3, 1, 2)
