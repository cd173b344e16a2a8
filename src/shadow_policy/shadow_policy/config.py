"""A Diffusion Policy's shape, as data. The presets and every imported network are values of `NetworkConfig`."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from shadow_core.cameras import Side
from shadow_core.config import Config
from shadow_policy.layout import ACTION, Conventions, Term, size_of

Count = Annotated[int, Field(ge=1, le=1000)]
Channels = Annotated[int, Field(ge=1, le=8192)]


class EncoderConfig(Config):
    """From one camera's pictures to features. Sizes are width, then height."""

    backbone: Literal["plain", "resnet18"] = "resnet18"  # plain: a few convolutions, on the frames stacked as channels
    width: Channels = 64  # channels of the first convolution
    strides: tuple[Count, ...] = Field((4, 1, 1), min_length=1)  # of the plain backbone's convolutions
    norm: Literal["group", "batch"] = "group"  # of the ResNet
    keypoints: Channels | None = 32  # of the spatial softmax; None averages the last feature map instead
    features: Channels = 64
    resize: tuple[Side, Side] | None = None
    antialias: bool = False
    crop: tuple[Side, Side] | None = None  # random in training, central otherwise

    @property
    def has_batch_norm(self) -> bool:
        return self.backbone == "plain" or self.norm == "batch"

    def check_pictures(self, size: tuple[int, int]) -> None:
        """For a validator: raises ValueError if it cannot take pictures of that size."""
        size = self.resize or size
        if self.crop and (self.crop[0] > size[0] or self.crop[1] > size[1]):
            raise ValueError(f"the crop {list(self.crop)} is larger than the picture, {list(size)}")
        if self.backbone == "plain" and min(seen := self.crop or size) < self.strides[0]:
            raise ValueError(f"a picture of {list(seen)} is smaller than the first stride, {self.strides[0]}")


class DenoiserConfig(Config):
    channels: tuple[Channels, ...] = Field((256, 512, 1024), min_length=1, max_length=6)
    kernel: Literal[1, 3, 5, 7, 9] = 5
    groups: Count = 8
    final_groups: Count = 8
    time_features: Annotated[int, Field(ge=4, le=4096, multiple_of=2)] = 128
    film_scale: bool = True  # whether the conditioning scales as well as shifts

    @model_validator(mode="after")
    def _groups_divide_channels(self) -> Self:
        if any(count % self.groups for count in self.channels) or self.channels[0] % self.final_groups:
            raise ValueError(f"the channels {list(self.channels)} do not divide into {self.groups} groups")
        return self


class DiffusionConfig(Config):
    sampler: Literal["ddim", "ddpm"] = "ddim"
    steps: Count = 10  # when sampling
    train_steps: Count = 100
    prediction: Literal["epsilon", "sample", "v_prediction"] = "epsilon"
    schedule: Literal["squaredcos_cap_v2", "linear", "scaled_linear"] = "squaredcos_cap_v2"
    betas: tuple[PositiveFloat, PositiveFloat] = (1e-4, 0.02)  # first and last; the cosine schedule has its own
    clip: PositiveFloat | None = 1.0  # of each step's estimate of the normalised actions

    @model_validator(mode="after")
    def _samples_within_training(self) -> Self:
        if self.steps > self.train_steps:
            raise ValueError(f"{self.steps} sampling steps are more than the {self.train_steps} of training")
        return self

    @property
    def quick(self) -> Self:
        """For checks: a few steps of DDIM, which draws no noise of its own."""
        return self.replace(sampler="ddim", steps=min(self.steps, 10))


class Input(Config):
    """A camera's pictures, or some numbers about the tool."""

    camera: str | None = None
    terms: tuple[Term, ...] = ()

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if (self.camera is None) == (not self.terms):
            raise ValueError("an input has either a camera or terms")
        return self


class NetworkConfig(Config):
    observation_steps: Count = 2
    horizon: Count = 16  # predicted actions; the first belongs to the oldest observation
    action_steps: Count = 8  # executed, from the newest observation on
    inputs: tuple[Input, ...] = ()  # in the order of their features; training fills them in
    action: tuple[Term, ...] = ACTION
    conventions: Conventions = Conventions()
    encoder: EncoderConfig = EncoderConfig()
    denoiser: DenoiserConfig = DenoiserConfig()
    diffusion: DiffusionConfig = DiffusionConfig()

    @model_validator(mode="after")
    def _horizon_fits(self) -> Self:
        if self.executed.stop > self.horizon:
            raise ValueError(
                f"a horizon of {self.horizon} is too short for {self.observation_steps} observations"
                f" and {self.action_steps} executed actions"
            )
        if self.horizon % (factor := 2 ** (len(self.denoiser.channels) - 1)):
            raise ValueError(f"this U-Net needs a horizon that is a multiple of {factor}, not {self.horizon}")
        return self

    @property
    def executed(self) -> slice:
        return slice(self.observation_steps - 1, self.observation_steps - 1 + self.action_steps)

    @property
    def cameras(self) -> list[str]:
        return [source.camera for source in self.inputs if source.camera is not None]

    @property
    def state(self) -> tuple[Term, ...]:
        """The terms of all inputs that are not pictures."""
        return tuple(term for source in self.inputs for term in source.terms)

    @property
    def action_size(self) -> int:
        return size_of(self.action)
