"""A scene behind the bridge's controller, so that every goal passes the guard as on a real rig."""

from collections.abc import Iterable

from shadow_bridge.controller import Controller
from shadow_core.poses import ToolTarget
from shadow_core.rig import Rig
from shadow_sim.simulators import Scene, Sight


class GuardedScene:
    def __init__(self, scene: Scene, rig: Rig) -> None:
        self.scene, self.controller = scene, Controller(rig, scene.devices)

    def begin(self, seed: int | None = None) -> None:
        """Clears whatever ended the last episode. Without a seed, the scene stays as it is."""
        if seed is not None:
            self.scene.reset(seed)
        self.controller.reset()
        self.controller.start()

    def perform(self, goals: Iterable[ToolTarget]) -> list[tuple[Sight, ToolTarget]]:
        """Each goal, with what was seen before it."""
        steps = []
        for goal in goals:
            steps.append((self.scene.look(), goal))
            self.controller.move(goal)
        return steps
