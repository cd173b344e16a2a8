"""`shadow calibrate refine` on a simulated rig, with only what a real one has: colour frames, joints and a guess."""

from shadow_calibration.refine import refine
from shadow_calibration.shots import Shot
from shadow_calibration.tour import tour
from shadow_core.cameras import Extrinsics
from shadow_core.rig import Rig
from shadow_core.robot import load_robot
from shadow_sim.guarded import GuardedScene
from shadow_sim.simulators import Simulator

FEWEST_ROWS = 336  # a camera with fewer takes these pictures in a finer mode


class Refiner:
    def __init__(self, simulator: Simulator, rig: Rig, task: str) -> None:
        self._name, camera = next(iter(rig.cameras.items()))
        lens = rig.calibration()[self._name].intrinsics
        zoom = -(-FEWEST_ROWS // lens.height)
        self._lens = lens.resized(zoom * lens.width, zoom * lens.height)
        self._rig = rig.replace(cameras={self._name: camera.replace(size=self._lens.size, intrinsics=self._lens)})
        self._guarded = GuardedScene(simulator.open(self._rig, task), self._rig)

    def __call__(self, guess: Extrinsics, seed: int) -> Extrinsics:
        """The arm tours that seed's scene. As with the command, a fit that is not confident leaves the guess."""
        self._guarded.begin(seed)
        shots = []
        for number, goal in enumerate(tour(self._rig)):
            self._guarded.controller.move(goal, home=True)
            sight = self._guarded.scene.look()
            shots.append(Shot(str(number), sight.robot, sight.frames[self._name]))
        result = refine(shots, load_robot(self._rig.robot), self._lens, guess)
        return result.extrinsics if result.confident else guess
