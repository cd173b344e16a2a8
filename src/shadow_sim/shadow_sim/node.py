"""Plays the person at a simulated rig: sets the scene, demonstrates or judges, and presses the session's buttons."""

import threading
from functools import partial
from typing import Literal

from pydantic import Field
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo

from shadow_core.errors import ShadowError
from shadow_core.rig import Rig
from shadow_interfaces.msg import SessionStatus
from shadow_node import qos
from shadow_node.base import ShadowNode
from shadow_node.calls import TriggerClient
from shadow_node.messages import msg_from_stamp, stamp_from_msg
from shadow_node.parameters import RigParameters
from shadow_node.tool_client import ToolClient
from shadow_sim.devices import shared_world
from shadow_sim.tasks import Misses

FRAME_SECONDS = 60.0  # the first frame waits for meshes to be decimated


class SceneNode(ShadowNode):
    """Shares its process with the simulated bridge and cameras. Ends the graph after the last episode."""

    NAME = "scene"

    class Parameters(RigParameters):
        mode: Literal["record", "eval"] = Field("record", description="`record` demonstrates; `eval` judges a policy")
        task: str = Field("stack", description="What lies on the table")
        episodes: int = Field(0, ge=0, description="How many to run unasked; with 0 the scene waits for a person")
        seed: int = Field(0, ge=0, description="Of the first episode's scene; each later one adds 1")

    def setup(self) -> None:
        rig = Rig.load(self.parameters.rig)
        if not rig.simulated:
            raise ShadowError("The scene node starts episodes unasked, so it refuses a rig with a real arm or gripper.")
        self._world = shared_world(rig, self.process, self.parameters.task)
        self._seed = self.parameters.seed
        self._heard = threading.Condition()
        self._frames = dict.fromkeys(rig.cameras, -1)
        self._status, self._judged = SessionStatus(), 0
        self.offer("scene/reset", self._reset)
        self._clock_topic = self.create_publisher(Clock, "/clock", 1)
        self.every(0.1, self._publish_time)
        if not self.parameters.episodes:
            return
        self._session = {
            name: TriggerClient(self, f"session/{name}") for name in ("start", "keep", "discard", "success", "failure")
        }
        self.create_subscription(SessionStatus, "session/status", self._on_status, qos.LATCHED)
        if self.parameters.mode == "record":
            self._tool = ToolClient(self)
            for name in rig.cameras:
                self.create_subscription(CameraInfo, rig.info_topic(name), partial(self._on_frame, name), qos.LATEST)
        self.spawn(self._play)

    def _publish_time(self) -> None:
        if self._clock_topic.get_subscription_count():
            self._clock_topic.publish(Clock(clock=msg_from_stamp(self._world.now())))

    def _reset(self) -> str:
        self._world.reset(self._seed)
        self._seed += 1
        return f"The scene of seed {self._seed - 1}."

    def _play(self) -> None:
        self.process.wait(self.process.ready.wait)
        episode = self._demonstrate if self.parameters.mode == "record" else self._judge
        done, misses = 0, Misses(self.parameters.task, self._world.robot.name)
        while done < self.parameters.episodes:
            self._reset()
            misses.count(counted := episode())
            done += counted
            self.diagnostics.show("episodes", done)
        self.process.end()

    def _demonstrate(self) -> bool:
        """Whether the demonstration was good enough to keep."""
        world = self._world
        self._await_frames(world.now())
        self._session["start"]()
        self._await_frames(world.now())
        for goal in world.task.demonstrate(world.snapshot.blocks):
            self._await_frames(self._tool.move(goal.seen_from(world.base_from_world())))
        succeeded = world.task.succeeded(world.snapshot.blocks)
        self._session["keep" if succeeded else "discard"]()
        return succeeded

    def _judge(self) -> bool:
        world, judged, seen = self._world, self._judged, self._world.now()
        self._session["start"]()

        def over(seconds: float) -> bool:
            nonlocal seen
            ended = self._status.state == SessionStatus.ENDED and self._status.episodes == judged
            if not ended and (snapshot := world.wait_for_snapshot(seen, min(seconds, 0.01))):
                seen = snapshot.stamp
            return ended or world.solved

        self.process.wait(over)
        self._session["success" if world.solved else "failure"]()
        self._judged += 1
        return True

    def _await_frames(self, stamp: int) -> None:
        """A demonstrator looks before each step, as the policy will."""

        def arrived(seconds: float) -> bool:
            with self._heard:
                return self._heard.wait_for(lambda: min(self._frames.values()) >= stamp, seconds)

        if not self.process.wait(arrived, FRAME_SECONDS):
            raise ShadowError(f"The simulated camera sent no frame for {FRAME_SECONDS:g} s.")

    def _on_frame(self, camera: str, msg: CameraInfo) -> None:
        with self._heard:
            self._frames[camera] = stamp_from_msg(msg.header.stamp)
            self._heard.notify_all()

    def _on_status(self, msg: SessionStatus) -> None:
        self._status = msg
