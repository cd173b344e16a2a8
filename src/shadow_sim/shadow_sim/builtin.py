"""The built-in simulator, behind the interface that all simulators share."""

from shadow_core.cameras import Intrinsics
from shadow_core.poses import Pose, ToolTarget
from shadow_core.rig import Rig
from shadow_core.specs import RobotSpec
from shadow_sim.devices import devices_of
from shadow_sim.rigs import sim_rig
from shadow_sim.simulators import Sight
from shadow_sim.tasks import find_task
from shadow_sim.view import View
from shadow_sim.world import World


class BuiltinScene:
    def __init__(self, rig: Rig, task: str) -> None:
        self.world = World(rig, find_task(task))
        self.view, self._cameras = View(self.world), rig.calibration()
        self.devices = devices_of(self.world)

    @property
    def solved(self) -> bool:
        return self.world.solved

    def reset(self, seed: int) -> None:
        self.world.reset(seed)

    def look(self) -> Sight:
        snapshot, frames, depths = self.world.snapshot, {}, {}
        for name, camera in self._cameras.items():
            frames[name], depth_mm = self.view.capture(snapshot, camera, depth=self.world.rig.cameras[name].depth)
            if depth_mm is not None:
                depths[name] = depth_mm
        return Sight(snapshot.stamp, snapshot.robot, frames, depths)

    def demonstrate(self) -> list[ToolTarget]:
        world = self.world
        return [goal.seen_from(world.base_from_world()) for goal in world.task.demonstrate(world.snapshot.blocks)]


class Builtin:
    def require_installed(self) -> None:
        """It always is."""

    def robot(self, name: str) -> RobotSpec:
        return RobotSpec.named(name)

    def rig(self, robot: RobotSpec, task: str, source_from_base: Pose, intrinsics: Intrinsics) -> Rig:
        find_task(task)
        return sim_rig(robot, source_from_base, intrinsics)

    def open(self, rig: Rig, task: str) -> BuiltinScene:
        return BuiltinScene(rig, task)
