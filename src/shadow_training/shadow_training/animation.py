"""The method in one picture: a demonstration and a rollout of the same scenes, with their edits side by side."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from shadow_core.edit import Observation
from shadow_core.errors import ShadowError
from shadow_core.files import atomic
from shadow_core.progress import track
from shadow_policy.policy import Policy
from shadow_policy.rollout import blocking_rollout
from shadow_sim.builtin import Builtin, BuiltinScene
from shadow_sim.rigs import sim_intrinsics
from shadow_training.evaluation import Evaluation
from shadow_training.plant import SimPlant

SIDE, GAP, CAPTION = 252, 8, 30  # pixels
STEP_MS, LAST_STEP_MS = 170, 900
Moment = tuple[Image.Image, Image.Image]  # the scene, and the policy's input


class _Actor:
    def __init__(self, evaluation: Evaluation) -> None:
        self.settings, rig, _ = evaluation.prepare()
        self.name = rig.robot.name
        self.plant = SimPlant(self.settings, Builtin(), rig, evaluation.task, evaluation.faults, evaluation.renderer)
        # Finer than the policy's camera, and twice as fine as the picture, for smooth edges.
        self._camera = rig.calibration()[rig.camera()[0]].replace(intrinsics=sim_intrinsics(2 * SIDE, 2 * SIDE))

    def demonstrate(self, seed: int) -> Iterator[Moment]:
        self.plant.reset(seed)
        for goal in self.plant.scene.demonstrate():
            yield self._moment(self.plant.observe(0)[1])
            self.plant.move(goal)
        yield self._moment(self.plant.observe(0)[1])

    def roll_out(self, policy: Policy, seed: int) -> Iterator[Moment]:
        self.plant.reset(seed)
        with suppress(ShadowError):  # which would end a real trial too
            for step in blocking_rollout(policy, self.plant, policy.info.max_steps, seed):
                yield self._moment(step.observation)
                if self.plant.scene.solved:
                    return

    def _moment(self, observation: Observation) -> Moment:
        scene = self.plant.scene
        assert isinstance(scene, BuiltinScene)
        seen = Image.fromarray(next(iter(observation.images.values())))
        picture = Image.fromarray(scene.view.render(scene.world.snapshot, self._camera))
        return picture.reduce(2), seen.resize((SIDE, SIDE), Image.Resampling.NEAREST)


def animate(evaluation: Evaluation, out: Path) -> int:
    """Writes an animated WebP of the evaluation's scenes, in the built-in simulator. Returns the policy's successes."""
    target = _Actor(evaluation)
    source = _Actor(replace(evaluation, robot=target.settings.source, placement=None))
    policy = Policy.load(evaluation.checkpoint, evaluation.device)
    captions = f"Expert on {source.name}", "What training sees", "What the policy sees", f"Policy on {target.name}"
    frames, durations, successes = [], [], 0
    for seed in track(range(evaluation.seed, evaluation.seed + evaluation.episodes), "Filming"):
        shown, done = list(source.demonstrate(seed)), list(target.roll_out(policy, seed))
        if not done:
            raise ShadowError(f"{target.name} could not start. `shadow eval` gives the cause.")
        steps = max(len(shown), len(done))
        for step in range(steps):
            left, right = (film[min(step, len(film) - 1)] for film in (shown, done))
            frames.append(_strip([*left, *reversed(right)], captions))
        durations += [STEP_MS] * (steps - 1) + [LAST_STEP_MS]
        successes += target.plant.scene.solved
    with atomic(out) as partial:
        frames[0].save(partial, save_all=True, append_images=frames[1:], duration=durations, loop=0, quality=80)
    return successes


def _strip(panels: list[Image.Image], captions: tuple[str, ...]) -> Image.Image:
    strip = Image.new("RGB", (len(panels) * (SIDE + GAP) - GAP, SIDE + CAPTION), "white")
    pen, font = ImageDraw.Draw(strip), ImageFont.load_default(15)
    for index, (panel, caption) in enumerate(zip(panels, captions, strict=True)):
        strip.paste(panel, (left := index * (SIDE + GAP), 0))
        pen.text((left + SIDE / 2, SIDE + CAPTION / 2), caption, "black", font, anchor="mm")
    return strip
