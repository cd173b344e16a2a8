"""Training recipes: a small one for a CPU, and those of the paper's Table 5."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from shadow_core.cameras import Side
from shadow_core.config import Config, read_yaml
from shadow_core.errors import ConfigError, unknown
from shadow_policy.config import DenoiserConfig, DiffusionConfig, EncoderConfig, NetworkConfig
from shadow_training.noise import Noise

Fraction = Annotated[float, Field(ge=0, lt=1)]


class Recipe(Config):
    size: tuple[Side, Side] = (84, 84)  # of the edited pictures: width and height
    network: NetworkConfig = NetworkConfig()
    position_unit: PositiveFloat | None = None  # metres; by default positions are scaled to span -1 to 1
    batch: Annotated[int, Field(ge=2, le=65536)] = 256  # of all processes together
    epochs: PositiveInt = 2000
    steps: PositiveInt | None = None  # in place of `epochs`
    learning_rate: PositiveFloat = 1e-4
    muon: bool = False  # for the weight matrices, in place of AdamW: it halves the steps that the small network needs
    betas: tuple[Fraction, Fraction] = (0.95, 0.999)
    weight_decay: NonNegativeFloat = 1e-6
    warmup_steps: Annotated[int, Field(ge=0)] = 500  # but at most 5 % of the run
    decay: Literal["cosine", "linear"] = "cosine"
    ema: bool = True  # whether checkpoints hold a moving average of the weights
    noise: Noise = Noise()
    validation: Fraction = 0.02  # of the episodes

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        self.network.encoder.check_pictures(self.size)
        if self.ema and self.network.encoder.has_batch_norm:
            raise ValueError("averaged weights do not fit BatchNorm's statistics. Set `ema: false`")
        if self.position_unit and self.network.diffusion.clip:
            raise ValueError("`position_unit` lets positions pass network.diffusion.clip. Set one of them to null")
        return self


def _paper(side: int, *, real: bool) -> Recipe:
    """What Table 5 leaves unsaid is as in Diffusion Policy's hybrid configurations."""
    crop = round(0.9 * side)
    network = NetworkConfig(
        encoder=EncoderConfig(crop=(crop, crop)),
        denoiser=DenoiserConfig(channels=(256, 512, 1024) if real else (512, 1024, 2048)),
        diffusion=DiffusionConfig(sampler="ddim", steps=10) if real else DiffusionConfig(sampler="ddpm", steps=100),
    )
    return Recipe(size=(side, side), network=network, epochs=2000 if real else 5000)


SMALL = Recipe(
    network=NetworkConfig(
        horizon=8,
        action_steps=4,
        encoder=EncoderConfig(backbone="plain", width=32, strides=(4, 2, 1), keypoints=32, features=64),
        denoiser=DenoiserConfig(channels=(32, 64), kernel=3, time_features=32),
        diffusion=DiffusionConfig(prediction="sample", clip=None),
    ),
    position_unit=0.05,
    batch=32,
    steps=4000,  # in half as many, noise would cost some success
    learning_rate=5e-3,
    muon=True,
    betas=(0.9, 0.999),
    decay="linear",
    ema=False,
)
PRESETS = {"small": SMALL} | {
    f"paper_{place}_{side}": _paper(side, real=place == "real") for place in ("real", "sim") for side in (84, 240)
}


def find_recipe(preset: str | Path | Recipe) -> Recipe:
    """By name, or from a YAML file that names a `base` preset and lists what differs."""
    if isinstance(preset, Recipe):
        return preset
    if Path(preset).suffix.lower() not in (".yaml", ".yml", ".json"):
        if str(preset) not in PRESETS:
            raise ConfigError(unknown("preset", str(preset), PRESETS) + " A path to a YAML works too.")
        return PRESETS[str(preset)]
    changes = read_yaml(Path(preset).expanduser())
    base = changes.pop("base", None)
    if not isinstance(base, str) or base not in PRESETS:
        raise ConfigError(f"{preset} needs a line `base: NAME`, where NAME is one of {', '.join(PRESETS)}.")
    unset = {"steps": None} if "epochs" in changes else {}
    return Recipe.parse(_merged(PRESETS[base].model_dump() | unset, changes), preset)


def _merged(base: Any, changes: Any) -> Any:
    if not isinstance(base, dict) or not isinstance(changes, dict):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
