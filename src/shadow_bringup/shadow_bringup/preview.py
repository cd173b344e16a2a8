"""`shadow edit`: the edit at the camera's own resolution, for a person to look at."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from shadow_core.cameras import Camera, Extrinsics, Pixels
from shadow_core.edit import Editor, IkWatch
from shadow_core.edit_settings import EditSettings, PlacedRobot
from shadow_core.errors import ConfigError
from shadow_core.files import require_empty
from shadow_core.outlines import Outliner
from shadow_core.progress import track
from shadow_core.robot import RobotState, load_robot
from shadow_core.silhouettes import iou
from shadow_core.specs import RobotSpec
from shadow_data.conversion.demonstration import Take, open_demonstration
from shadow_data.conversion.options import Options
from shadow_data.dataset import Dataset, is_dataset
from shadow_data.photos import is_photo_set, read_photo_set, write_png
from shadow_data.video import VideoWriter, side_by_side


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


@dataclass(frozen=True)
class Clip:
    """An episode, as its scene camera saw it."""

    camera: Camera
    steps: range
    step: Callable[[int], tuple[Pixels, RobotState]]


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
        mean = np.mean([*scores.values()])
        summary += f"\nIoU with the set's own masks: mean {mean:.3f}, least {scores[worst]:.3f} ({worst})."
    return summary


def _recording(source: Path, out: Path, options: Preview, watch: IkWatch) -> str:
    recording = (_dataset_clips if is_dataset(source) else _bag_clips)(source, options)
    with recording as (robot, rate, clips), VideoWriter(out / "edited.mp4", rate) as video:
        for clip in track(clips, "Editing"):
            editor = options.editor(options.robot or robot, clip.camera)
            outliner = Outliner(editor, options.renderer)
            for rgb, state in map(clip.step, clip.steps):
                edited = editor.apply({"scene": rgb}, state)
                watch.see(edited.staging)
                video.add(side_by_side(outliner.draw("scene", rgb, state), edited.images["scene"]))
    return f"Wrote {watch.frames} frames to {out / 'edited.mp4'}."


@contextmanager
def _dataset_clips(source: Path, _: Preview) -> Iterator[tuple[RobotSpec, float, list[Clip]]]:
    dataset = Dataset(source)
    scene = dataset.camera_names[0]

    def step(index: int) -> tuple[Pixels, RobotState]:
        return dataset.frame(index, scene), dataset.state(index)

    yield dataset.robot, dataset.rate, [Clip(e.cameras[scene], range(e.start, e.stop), step) for e in dataset.episodes]


@contextmanager
def _bag_clips(source: Path, options: Preview) -> Iterator[tuple[RobotSpec, float, list[Clip]]]:
    reading = Options(
        robot=options.robot, extrinsics={"": options.extrinsics} if options.extrinsics else {}, keep_idle=True
    )
    with open_demonstration(source, reading) as bag:
        scene, camera = next(iter(bag.cameras.items()))

        def step(take: Take, index: int) -> tuple[Pixels, RobotState]:
            frames, state = bag.observe(take.steps, index)
            return frames[scene], state

        yield bag.robot.spec, reading.rate, [Clip(camera, range(len(t.steps)), partial(step, t)) for t in bag.takes()]
