"""One episode of a policy on any robot, live or simulated. Poses here are in the source robot's base frame."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Protocol

from shadow_core.edit import Observation
from shadow_core.errors import ShadowError
from shadow_core.poses import ToolTarget
from shadow_policy.checkpoint import CheckpointInfo

MAX_LAG = (0.02, 0.15)  # metres and radians by which a streaming tool may trail its target before the plan waits
MAX_WAIT_SECONDS = 3.0
GRASP_METRES = 0.015  # a larger change of width is a grasp or a release


class Predictor(Protocol):
    @property
    def info(self) -> CheckpointInfo: ...

    def predict(self, history: Sequence[Observation], seed: int) -> list[ToolTarget]: ...


class Plant(Protocol):
    """A robot with its cameras and the edit. Stamps are on the robot's clock, in nanoseconds."""

    def move(self, target: ToolTarget, *, home: bool = False) -> int:
        """Returns when the move has ended, with that moment's stamp."""
        ...

    def stream(self, target: ToolTarget, until: int) -> None:
        """Heads for a target without stopping first. The next word is due at the stamp `until`."""
        ...

    def observe(self, since: int) -> tuple[int, Observation]:
        """The latest observation and its stamp, once there is one captured at or after `since`."""
        ...


@dataclass(frozen=True)
class Step:
    observation: Observation
    plan: Sequence[ToolTarget]  # the action about to be taken, then the rest of its chunk


@dataclass
class Question:
    """The arguments of `Predictor.predict`. Whoever is asked fills in the plan."""

    history: Sequence[Observation]
    seed: int
    plan: list[ToolTarget] = field(default_factory=list)


def noise_seed(episode_seed: int, step: int) -> int:
    return episode_seed * 100_003 + step


def blocking_rollout(policy: Predictor, plant: Plant, max_steps: int, seed: int) -> Iterator[Step]:
    """The paper's loop. Each step is yielded before it is taken, so a caller that stops iterating stops the robot."""
    for step in blocking_steps(policy, plant, max_steps, seed):
        if isinstance(step, Question):
            step.plan += policy.predict(step.history, step.seed)
        else:
            yield step


def blocking_steps(policy: Predictor, plant: Plant, max_steps: int, seed: int) -> Iterator[Step | Question]:
    """That loop, with its predictions left to the caller, who can so batch those of several robots."""
    history: deque[Observation] = deque(maxlen=policy.info.observation_steps)
    plan: list[ToolTarget] = []
    ended = plant.move(policy.info.start, home=True)
    for step in range(max_steps):
        _, observation = plant.observe(ended)
        # As in training, the first observation stands in for those before it.
        history.extend([observation] * (1 if history else policy.info.observation_steps))
        if not plan:
            yield Question(tuple(history), noise_seed(seed, step), plan)
        yield Step(observation, plan)
        ended, plan = plant.move(plan[0]), plan[1:]


def streaming_rollout(policy: Predictor, plant: Plant, max_steps: int, seed: int) -> Iterator[Step]:
    """Steps follow each other at the demonstrations' rate, and the next chunk is predicted while this one runs.

    A grasp or a release still blocks: it must happen at its pose, and be over before the arm goes on.
    """
    info = policy.info
    history: deque[Observation] = deque(maxlen=info.observation_steps)
    plan: list[ToolTarget] = []
    coming: Future[tuple[list[ToolTarget], float]] | None = None
    lead = overlap = 0  # steps before a chunk's end at which to predict; those of the coming chunk that will be past

    def predict(seen: Sequence[Observation], step: int) -> tuple[list[ToolTarget], float]:
        began = time.perf_counter()
        return policy.predict(seen, noise_seed(seed, step)), time.perf_counter() - began

    width = info.start.width
    stamp, observation = plant.observe(plant.move(info.start, home=True))
    with ThreadPoolExecutor(1, "predict") as worker:
        for step in range(max_steps):
            history.extend([observation] * (1 if history else info.observation_steps))
            if coming is None and len(plan) <= lead:
                coming, overlap = worker.submit(predict, tuple(history), step), len(plan)
            if not plan:
                assert coming
                chunk, seconds = coming.result()  # if it is late, the arm comes to rest at its last target
                plan, coming = chunk[overlap:], None
                lead = min(math.ceil(seconds * info.rate), len(chunk) // 2)
            yield Step(observation, plan)
            target, plan = plan[0], plan[1:]
            if abs(target.width - width) > GRASP_METRES:
                width = target.width
                stamp, observation = plant.observe(plant.move(target))
            else:
                stamp, observation = _follow(plant, target, stamp, info.rate)


def _follow(plant: Plant, target: ToolTarget, stamp: int, rate: float) -> tuple[int, Observation]:
    """One period; more where the rig's speed limit is below the demonstrations' speed."""
    for _ in range(math.ceil(MAX_WAIT_SECONDS * rate)):
        due = stamp + round(1e9 / rate)
        plant.stream(target, due)
        seen, observation = plant.observe(due)
        # The beat stays with `due` unless far behind, or each step would grow by a part of the camera's period.
        stamp = max(due, seen - round(0.5e9 / rate))
        metres, radians = observation.tool.base_from_tool.distance_to(target.base_from_tool)
        if metres <= MAX_LAG[0] and radians <= MAX_LAG[1]:
            return stamp, observation
    raise ShadowError(f"After {MAX_WAIT_SECONDS:g} s the tool still trails its target by {metres * 1000:.0f} mm.")


ROLLOUTS = {"blocking": blocking_rollout, "streaming": streaming_rollout}
