"""The bag of one episode, as the recorder leaves it."""

import re
import shutil
import time
from pathlib import Path

from shadow_core.errors import ShadowError
from shadow_data.bags import types
from shadow_data.bags.writer import BagWriter
from shadow_data.recorded_rig import KEPT_TOPIC, RIG_TOPIC, RecordedRig

FLUSH_SECONDS = 0.4


def new_episode_folder(out: Path) -> Path:
    """OUT/episode_NNNN, after the highest there. Creating it is the claim, so recorders may share OUT."""
    out.mkdir(parents=True, exist_ok=True)
    numbers = (re.fullmatch(r"episode_([0-9]+)", child.name) for child in out.iterdir())
    number = max((int(match[1]) for match in numbers if match), default=-1)
    while True:
        folder = out / f"episode_{(number := number + 1):04d}"
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        return folder


class EpisodeBag:
    """After a failed write, `fault` says so and nothing more is written; what was flushed before still converts."""

    def __init__(self, out: Path, rig: RecordedRig, namespace: str, start: int) -> None:
        self.fault: str | None = None
        self._namespace, self._latest = namespace.rstrip("/"), start
        self._opened_at = self._flushed_at = time.monotonic()
        try:
            self.folder = new_episode_folder(out)
            self._bag = BagWriter(self.folder)
        except OSError as error:
            raise ShadowError(f"Cannot record in {out}: {error.strerror}.") from None
        text = types.make(types.STRING, rig.model_dump_json(exclude_none=True))
        self.write(f"{self._namespace}/{RIG_TOPIC}", types.STRING, start, types.encode(text), latched=True)
        self.write("/tf_static", types.TRANSFORMS, start, _static_transforms(rig, start), latched=True)

    @property
    def bytes_per_second(self) -> float:
        return 0.0 if self.fault else self._bag.size / max(time.monotonic() - self._opened_at, 1.0)

    def write(self, topic: str, kind: str, received: int, data: bytes, *, latched: bool = False) -> None:
        self._latest = max(self._latest, received)
        try:
            if not self.fault:
                self._bag.write(topic, kind, received, data, latched=latched)
        except OSError as error:
            self._fail(error)

    def flush_if_due(self) -> None:
        try:
            if not self.fault and time.monotonic() - self._flushed_at >= FLUSH_SECONDS:
                self._flushed_at = time.monotonic()
                self._bag.flush()
        except OSError as error:
            self._fail(error)

    def close(self, *, kept: bool) -> None:
        if kept:
            mark = types.encode(types.make(types.BOOL, True))
            self.write(f"{self._namespace}/{KEPT_TOPIC}", types.BOOL, self._latest, mark)
        try:
            if not self.fault:
                self._bag.close()
        except OSError as error:
            self._fail(error)

    def discard(self) -> None:
        self._bag.abandon()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _fail(self, error: OSError) -> None:
        self._bag.abandon()
        self.fault = f"Recording stopped: {error.strerror}. {self.folder} holds the episode up to then, and converts."


def _static_transforms(rig: RecordedRig, stamp: int) -> bytes:
    """The cameras' poses, for RViz and Foxglove."""
    transforms = []
    for extrinsics in filter(None, (camera.extrinsics for camera in rig.cameras.values())):
        translation = types.make("geometry_msgs/msg/Vector3", *extrinsics.translation)
        rotation = types.make("geometry_msgs/msg/Quaternion", *extrinsics.rotation_xyzw)
        header = types.make_header(stamp, extrinsics.parent_frame)
        transform = types.make("geometry_msgs/msg/Transform", translation, rotation)
        transforms.append(types.make("geometry_msgs/msg/TransformStamped", header, extrinsics.child_frame, transform))
    return types.encode(types.make(types.TRANSFORMS, transforms))
