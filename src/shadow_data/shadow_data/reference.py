"""A dataset's reference: its cameras' backgrounds and exposures, for a checkpoint to keep."""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np

from shadow_core.drift.reference import Background, Reference
from shadow_core.drift.sight import Sight, fixed_cameras
from shadow_data.dataset import Dataset, Episode

SAMPLES = 15  # frames for each camera, whatever the dataset's size
_RECENT = 2000  # episodes that they are drawn from
_SAME_PLACE = (0.01, math.radians(1))


def reference_of(dataset: Dataset, cameras: Iterable[str]) -> Reference:
    """Of the view that the latest episode has, as its calibration is the one that a checkpoint stores."""
    latest = dataset.episodes[-1]
    wanted = {name: latest.cameras[name] for name in cameras}
    return Reference(
        backgrounds={name: _background(dataset, name) for name in fixed_cameras(dataset.robot, wanted)},
        exposures={name: exposure for name, exposure in latest.exposures.items() if name in wanted},
    )


def _background(dataset: Dataset, name: str) -> Background:
    latest, pose_of = dataset.episodes[-1], cache(lambda extrinsics: extrinsics.pose)
    camera = latest.cameras[name]

    def shares_the_view(episode: Episode) -> bool:
        apart = pose_of(episode.cameras[name].extrinsics).distance_to(pose_of(camera.extrinsics))
        return episode.exposures.get(name) == latest.exposures.get(name) and bool(np.less(apart, _SAME_PLACE).all())

    episodes, sight = list(filter(shares_the_view, dataset.episodes[-_RECENT:])), Sight(dataset.robot, camera)
    pictures, hidden = [], []
    for sample in range(SAMPLES):
        episode = episodes[sample * len(episodes) // SAMPLES]
        step = episode.start + (sample * 7 % SAMPLES) * len(episode) // SAMPLES  # every phase of the task, shuffled
        pictures.append(sight.picture(dataset.frame(step, name)))
        hidden.append(sight.hidden(sight.silhouette(dataset.state(step))))
    return Background.of(sight.pinhole, pictures, hidden)
