"""Closed-loop rollouts in simulation, without ROS: the live graph's edit, rollout loop and guard, in one thread."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from shadow_bridge.controller import Controller
from shadow_core.cameras import Pixels
from shadow_core.edit import Editor, IkWatch, Observation
from shadow_core.errors import ConfigError, ShadowError, unknown
from shadow_core.poses import Pose, ToolTarget
from shadow_core.progress import console
from shadow_core.rig import Rig
from shadow_core.specs import RobotSpec
from shadow_data.results import Outcome, Result, Trial, add_results
from shadow_data.video import VideoWriter, side_by_side
from shadow_policy.policy import Policy
from shadow_policy.rollout import ROLLOUTS
from shadow_sim.devices import devices_of
from shadow_sim.rigs import rig_for_checkpoint
from shadow_sim.tasks import EVAL_SEED, find_task
from shadow_sim.view import View
from shadow_sim.world import World

VIDEO_FPS = 5


class SimPlant:
    def __init__(self, policy: Policy, rig: Rig, task: str, renderer: str) -> None:
        self._editor = Editor.for_deployment(policy.info.edit, rig.robot, rig.calibration(), renderer)
        self._base_from_source = self._editor.stage.role.source_from_base.inverse()
        self.world = World(rig, find_task(task))
        self._view = View(self.world)
        self._controller = Controller(rig, devices_of(self.world))
        self.watch = IkWatch()

    def reset(self, seed: int) -> None:
        self.world.reset(seed)
        self._controller.reset()
        self._controller.start()

    def move(self, target: ToolTarget, *, home: bool = False) -> int:
        return self._controller.move(target.seen_from(self._base_from_source), home=home)

    def stream(self, target: ToolTarget, until: int) -> None:
        self._controller.servo(target.seen_from(self._base_from_source), (until - self.world.now()) / 1e9)

    def observe(self, since: int) -> tuple[int, Observation]:
        snapshot = self.world.snapshot
        self.frames = {name: self._view.render(snapshot, camera) for name, camera in self._editor.cameras.items()}
        observation = self._editor.apply(self.frames, snapshot.robot)
        self.watch.see(observation.staging)
        return snapshot.stamp, observation


@dataclass(frozen=True)
class Evaluation:
    checkpoint: Path
    robot: RobotSpec | None = None  # by default the checkpoint's first target
    placement: Pose | None = None  # by default where that robot was trained
    task: str = "stack"
    episodes: int = 50
    seed: int = EVAL_SEED
    videos: int = 2  # of each outcome
    renderer: str = "numba"
    motion: str = "blocking"
    variant: str = ""


def evaluate(evaluation: Evaluation, out: Path, on_progress: Callable[[int, int], None] | None = None) -> Result:
    """Adds a row to `out/results.json`, and returns it."""
    if evaluation.motion not in ROLLOUTS:
        raise ConfigError(unknown("motion", evaluation.motion, ROLLOUTS))
    policy = Policy.load(evaluation.checkpoint)
    settings = policy.info.edit
    rig = rig_for_checkpoint(settings, evaluation.robot, evaluation.placement)
    plant = SimPlant(policy, rig, evaluation.task, evaluation.renderer)
    trials: list[Trial] = []
    for seed in range(evaluation.seed, evaluation.seed + evaluation.episodes):
        trial, pictures = _episode(policy, plant, evaluation.motion, seed)
        if pictures and sum(earlier.outcome == trial.outcome for earlier in trials) < evaluation.videos:
            video = (
                Path("videos")
                / f"{policy.info.digest[:8]}_{rig.digest()[:8]}_{evaluation.task}_{evaluation.motion}_{seed}.mp4"
            )
            with VideoWriter(out / video, VIDEO_FPS) as writer:
                for raw, edited in pictures:
                    writer.add(side_by_side(raw, edited))
            trial = trial.replace(video=str(video))
        trials.append(trial)
        if on_progress:
            on_progress(len(trials), evaluation.episodes)
    if plant.watch.warning and settings.method == "shadow":
        console.print(plant.watch.warning)
    row = Result(
        simulator="pybullet",
        task=evaluation.task,
        method=settings.method,
        source=settings.source.name,
        robot=rig.robot.name,
        seed=evaluation.seed,
        variant=evaluation.variant or ("default" if evaluation.motion == "blocking" else evaluation.motion),
        checkpoint_hash=policy.info.digest,
    ).with_trials(trials)
    add_results(out / "results.json", [row])
    return row


def _episode(policy: Policy, plant: SimPlant, motion: str, seed: int) -> tuple[Trial, list[tuple[Pixels, Pixels]]]:
    plant.reset(seed)
    pictures, message, began = [], "", plant.world.now()
    outcome: Outcome = "timeout"
    try:
        for step in ROLLOUTS[motion](policy, plant, policy.info.max_steps, seed):
            scene, edited = next(iter(step.observation.images.items()))
            pictures.append((plant.frames[scene], edited))
            if plant.world.solved:
                break
    except ShadowError as error:  # the guard's refusal, which would end a real trial too
        outcome, message = "fault", str(error)
    outcome, seconds = "success" if plant.world.solved else outcome, round((plant.world.now() - began) / 1e9, 2)
    return Trial(outcome=outcome, seed=seed, steps=len(pictures), seconds=seconds, message=message), pictures
