"""The presets' networks, narrow and on small pictures."""

from benchmarks._demonstrations import TARGET
from shadow_core.edit_settings import PlacedRobot
from shadow_policy.config import DenoiserConfig, EncoderConfig
from shadow_training.presets import PRESETS

TARGETS = [PlacedRobot(robot=TARGET)]
SMALL = PRESETS["small"].replace(size=(32, 32), batch=8, steps=6, validation=0.25)
_PAPER = PRESETS["paper_real_84"]
_NARROW = {"encoder": EncoderConfig(width=16, crop=(36, 36)), "denoiser": DenoiserConfig(channels=(16, 32))}
PAPER = _PAPER.replace(size=(40, 40), batch=8, steps=6, validation=0.25, network=_PAPER.network.replace(**_NARROW))
RECIPES = {"small": SMALL, "paper": PAPER}
