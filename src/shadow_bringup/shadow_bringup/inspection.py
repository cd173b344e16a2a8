"""`shadow inspect`: tells a dataset, bags and a checkpoint apart, and describes each."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from shadow_core.cameras import Pixels
from shadow_core.errors import ConfigError
from shadow_core.files import require_new
from shadow_core.rig_camera import Exposure
from shadow_data import describe
from shadow_data.bags.bag import Bag, bags_in
from shadow_data.bags.storage import BagError
from shadow_data.conversion.demonstration import Demonstration, Take
from shadow_data.conversion.options import Options
from shadow_data.dataset import Dataset, is_dataset
from shadow_data.describe import Description
from shadow_data.photos import write_png
from shadow_data.sheet import EPISODES, Strip, draw_strip, spread, telling_episodes
from shadow_data.tables import say
from shadow_policy.checkpoint import checkpoints, lerobot_folder, read_info, resolve


def inspect(
    path: Path, options: Options, *, as_json: bool, sheet: Path | None, episodes: Sequence[str], masks: bool = False
) -> None:
    if not path.exists():
        raise ConfigError(f"{path} does not exist.")
    if sheet:
        require_new(sheet, ".png", "--sheet")
    if masks and not is_dataset(path):
        raise ConfigError(f"--masks needs a dataset, and {path} is not one. `shadow convert` scores a bag's.")
    strips: list[Pixels] = []
    show: Callable[[Description], None]
    if is_dataset(path):
        if options.digest() != Options().digest():
            raise ConfigError("A dataset has its own robot and calibration. Change them with `shadow calibrate apply`.")
        dataset = Dataset(path)
        found, show = [describe.describe_dataset(dataset, masks=masks)], describe.print_dataset
        chosen = dataset.named(episodes) or telling_episodes(dataset.episodes)
        strips += [draw_strip(Strip.of_episode(dataset, episode)) for episode in chosen if sheet]
    elif path.suffix in (".safetensors", ".ckpt") or checkpoints(path) or lerobot_folder(path):
        found, show = [_describe_checkpoint(resolve(path))], _print_checkpoint
    elif bags := bags_in(path):
        drawn = spread(bags) if sheet else []
        most = EPISODES // max(len(drawn), 1)
        found, show = (
            [_describe_bag(bag, options, strips, most * (bag in drawn), len(bags)) for bag in bags],
            describe.print_bag,
        )
    else:
        raise ConfigError(
            f"{path} is not a bag, a dataset or a checkpoint. `shadow import` reads other projects' files."
        )

    if as_json:
        print(json.dumps(found[0] if len(found) == 1 else {"kind": "bags", "path": str(path), "bags": found}, indent=2))
    for description in () if as_json else found:
        show(description)
    if sheet:
        if not strips:
            raise ConfigError(f"{path} has no frames to draw. {found[0].get('fault') or ''}".strip())
        write_png(sheet, np.vstack(strips))
        if not as_json:
            say(f"Drew {sheet}. The green outline should hug the robot in every frame.")
    elif not as_json and found[0].get("episodes"):
        say("To check the calibration by eye, add --sheet FILE.png.")


def _describe_bag(bag: Bag, options: Options, strips: list[Pixels], most: int, bags: int) -> Description:
    """Adds at most `most` strips. Among several bags, one that cannot be opened does not hide the others."""

    def draw(demonstration: Demonstration, takes: list[Take]) -> None:
        strips.extend(draw_strip(Strip.of_take(demonstration, take)) for take in spread(takes, most))

    try:
        return describe.describe_bag(bag, options, draw)
    except BagError as error:
        if bags == 1:
            raise
        return describe.describe_files(bag) | {
            "seconds": 0,
            "damage": [],
            "topics": [],
            "fault": str(error),
            "episodes": [],
        }


def _describe_checkpoint(path: Path) -> Description:
    info = read_info(path)
    robots = {"source": info.edit.source.name, "targets": [target.robot.name for target in info.edit.targets]}
    return {
        "kind": "checkpoint",
        "path": str(path),
        "method": info.edit.method,
        **robots,
        **info.model_dump(mode="json", exclude={"reference": {"backgrounds": {"__all__": {"png"}}}}),
    }


def _print_checkpoint(checkpoint: Description) -> None:
    edit, (width, height) = checkpoint["edit"], checkpoint["edit"]["size"]
    say(f"{checkpoint['path']}: a checkpoint of the method {edit['method']}, weights {checkpoint['weights_digest']}.")
    say(f"Source: {checkpoint['source']}")
    for name, target in zip(checkpoint["targets"], edit["targets"], strict=True):
        place = ", ".join(f"{metres:.3f}" for metres in target["source_from_base"]["translation"])
        say(f"Target: {name}, its base at ({place}) m")
    describe.print_cameras(edit["cameras"])
    say(f"Reference pictures: {', '.join(checkpoint['reference']['backgrounds']) or 'none'}")
    for name, settings in checkpoint["reference"]["exposures"].items():
        say(f"Recorded with {Exposure(**settings)} on {name}")
    say(f"Pictures of {width}x{height} at {checkpoint['rate']:g} Hz, for {checkpoint['max_steps']} steps at most")
    for part in ("network", "origin"):
        plain = (f"{key} {value}" for key, value in checkpoint[part].items() if not isinstance(value, dict))
        say(f"{part.capitalize()}: {', '.join(plain)}")
