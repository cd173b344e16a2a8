"""How the source robot looks in its demonstrations, which is how Mirage should draw it."""

from collections.abc import Iterator

import numpy as np

from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.edit_settings import EditSettings
from shadow_core.likeness import Likeness
from shadow_core.robot import load_robot
from shadow_core.silhouettes import Posed
from shadow_data.dataset import Dataset
from shadow_training.frames import FrameEditor

FRAMES = 48


def with_appearance(dataset: Dataset, settings: EditSettings) -> EditSettings:
    """A `naive` checkpoint gets it too, since its weights are Mirage's."""
    if settings.method not in ("naive", "mirage"):
        return settings
    steps = [(episode, step) for episode in dataset.episodes for step in range(episode.start, episode.stop)]
    # With the gripper open, or else a finger that is mostly behind the held object would take on its colour.
    widths = dataset.width[[step for _, step in steps]]
    rows = np.random.default_rng(0).choice(np.flatnonzero(widths >= np.quantile(widths, 0.9) - 0.005), FRAMES)
    editors = FrameEditor(dataset, settings)

    def pictures(camera: str) -> Iterator[tuple[Pixels, Intrinsics, Posed]]:
        for episode, step in (steps[row] for row in rows):
            editor = editors.editor(episode)
            framing, state = editor.framings[camera], dataset.state(step)
            yield (
                framing.crop(dataset.frame(step, camera)),
                framing.view,
                (state, editor.camera_from_base(camera, state)),
            )

    appearance: dict[str, tuple[float, ...]] = {}
    for camera in settings.cameras:
        appearance |= Likeness(load_robot(settings.source), camera, {}).fit(pictures(camera))
    return settings.replace(appearance=appearance)
