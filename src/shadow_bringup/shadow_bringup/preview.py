"""`shadow edit`: the edit at the camera's own resolution, for a person to look at."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from shadow_core.cameras import Camera, Extrinsics
from shadow_core.edit import Editor, IkWatch
from shadow_core.edit_settings import EditSettings, PlacedRobot
from shadow_core.errors import ConfigError
from shadow_core.files import require_empty
from shadow_core.outlines import Outliner
from shadow_core.progress import track
from shadow_core.robot import load_robot
from shadow_core.silhouettes import iou
from shadow_core.specs import RobotSpec
from shadow_data.photos import is_photo_set, read_photo_set, write_png


@dataclass(frozen=True)
class Preview:
    robot: RobotSpec | None
    extrinsics: Extrinsics | None
    virtual: tuple[PlacedRobot, ...]
    margin: int | None
    renderer: str

    def editor(self, robot: RobotSpec, camera: Camera) -> Editor:
        camera = camera.replace(extrinsics=self.extrinsics or camera.extrinsics)
        settings = EditSettings(
            size=camera.intrinsics.size,
            margin=self.margin,
            source=robot,
            targets=self.virtual,
            cameras={"scene": camera},
        )
        return Editor.for_source(settings, renderer=self.renderer)


def preview(source: Path, out: Path, options: Preview) -> str:
    """Returns what to tell the user."""
    if not source.exists():
        raise ConfigError(f"{source} does not exist.")
    require_empty(out)
    watch = IkWatch()
    summary = (_photos if is_photo_set(source) else _recording)(source, out, options, watch)
    return "\n".join(filter(None, [summary, watch.warning]))


def _photos(folder: Path, out: Path, options: Preview, watch: IkWatch) -> str:
    if options.robot is None:
        raise ConfigError("Say which robot the photos show, with --robot.")
    photo_set = read_photo_set(folder, load_robot(options.robot))
    extrinsics = options.extrinsics or Extrinsics.load(folder / "extrinsics.yaml")
    editor = options.editor(options.robot, Camera(intrinsics=photo_set.intrinsics, extrinsics=extrinsics))
    outliner, scores = Outliner(editor, options.renderer), {}
    for photo in track(photo_set.photos, "Editing"):
        rgb, known = photo.rgb(), photo.mask()
        edited, mask = editor.apply({"scene": rgb}, photo.state), outliner.silhouette("scene", photo.state)
        watch.see(edited.staging)
        write_png(out / "mask" / f"{photo.name}.png", mask)
        write_png(out / "edited" / f"{photo.name}.png", edited.images["scene"])
        write_png(out / "outlines" / f"{photo.name}.png", outliner.draw("scene", rgb, photo.state))
        if known is not None and known.shape == mask.shape:
            scores[photo.name] = iou(mask, known)
    summary = f"Wrote the masks, edits and outlines of {len(photo_set.photos)} photos to {out}."
    if scores:
        worst = min(scores, key=scores.__getitem__)
        summary += f"\nIoU with the set's own masks: mean {np.mean([*scores.values()]):.3f}, least {scores[worst]:.3f} ({worst})."
    return summary


def _recording(*a): ...
