"""Closed-loop rollouts in simulation, without ROS. Several scenes run side by side, and share the policy's batches."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from itertools import count, takewhile
from pathlib import Path

from shadow_core.cameras import Pixels
from shadow_core.edit import IkWatch, Observation
from shadow_core.errors import ShadowError
from shadow_core.poses import ToolTarget
from shadow_core.progress import console
from shadow_data.results import Outcome, Result, Trial, add_results, add_trials, read_results
from shadow_data.video import VideoWriter, side_by_side
from shadow_policy.policy import Policy
from shadow_policy.rollout import ROLLOUTS, Question, blocking_steps
from shadow_sim.simulators import find_simulator
from shadow_training.evaluation import Evaluation
from shadow_training.plant import SimPlant

VIDEO_FPS = 5
Film = list[tuple[Pixels, Observation]]  # the scene camera's frame and what the policy saw, at each step
Episode = Generator[Question, list[ToolTarget] | None, tuple[Trial, Film]]


def evaluate(
    evaluation: Evaluation, out: Path, on_progress: Callable[[int, int], None] | None = None, *, resume: bool = False
) -> Result:
    """Adds a row to `out/results.json`, and returns it. With `resume`, it completes a row of the same evaluation.

    Whatever stops it, the row gets the episodes before the first unfinished one.
    """
    settings, rig, empty = evaluation.prepare()
    results, simulator = out / "results.json", find_simulator(evaluation.simulator)

    def stored() -> Result:
        return next((row for row in read_results(results) if row.same_experiment(empty)), empty) if resume else empty

    row = stored()
    seeds = range(evaluation.seed + row.episodes, evaluation.seed + evaluation.episodes)
    if not seeds:
        return row
    batch = min(evaluation.batch, len(seeds)) if evaluation.motion == "blocking" else 1
    plants = [
        SimPlant(settings, simulator, rig, evaluation.task, evaluation.faults, evaluation.renderer)
        for _ in range(batch)
    ]
    policy, watch = Policy.load(evaluation.checkpoint, evaluation.device, batched=batch > 1), IkWatch()
    trials: dict[int, Trial] = {}
    filmed = Counter(trial.outcome for trial in row.trials if trial.video)
    try:
        for trial, film in _episodes(policy, plants, evaluation, iter(seeds)):
            for _, observation in film:
                watch.see(observation.staging)
            if film and filmed[trial.outcome] < evaluation.videos:
                filmed[trial.outcome] += 1
                trial = trial.replace(video=f"videos/{empty.digest()}_{trial.seed}.mp4")
                _write_video(out / str(trial.video), film)
            trials[trial.seed] = trial
            if on_progress:
                on_progress(row.episodes + len(trials), evaluation.episodes)
    finally:
        row = stored()  # another run in the same folder may have been quicker
        new = [trials[seed] for seed in takewhile(trials.__contains__, count(evaluation.seed + row.episodes))]
        if new and resume:
            row = add_trials(results, empty, new)
        elif new:
            add_results(results, [row := row.with_trials(new)])
    if watch.warning and settings.method == "shadow" and not any(evaluation.faults.camera_noise):
        console.print(watch.warning)
    return row


def _write_video(path: Path, film: Film) -> None:
    with VideoWriter(path, VIDEO_FPS) as writer:
        for raw, observation in film:
            writer.add(side_by_side(raw, next(iter(observation.images.values()))))


def _episodes(
    policy: Policy, plants: list[SimPlant], evaluation: Evaluation, seeds: Iterator[int]
) -> Iterator[tuple[Trial, Film]]:
    """In the order in which they end. A plant runs until it needs a chunk; then all that wait get theirs at once."""
    running = {plant: _episode(policy, plant, evaluation, seed) for plant, seed in zip(plants, seeds, strict=False)}
    answers: dict[SimPlant, list[ToolTarget]] = {}
    while running:
        questions: dict[SimPlant, Question] = {}
        for plant in plants:
            while plant in running and plant not in questions:
                try:
                    questions[plant] = running[plant].send(answers.pop(plant, None))
                except StopIteration as end:
                    yield end.value
                    del running[plant]
                    if (seed := next(seeds, None)) is not None:
                        running[plant] = _episode(policy, plant, evaluation, seed)
        answers = dict(zip(questions, policy.answer(list(questions.values())) if questions else (), strict=True))


def _episode(policy: Policy, plant: SimPlant, evaluation: Evaluation, seed: int) -> Episode:
    most, film, message = evaluation.max_steps or policy.info.max_steps, [], ""
    outcome: Outcome = "timeout"
    began = None
    try:
        plant.reset(seed)
        began, blocking = plant.now(), evaluation.motion == "blocking"
        rollout = blocking_steps if blocking else ROLLOUTS[evaluation.motion]
        for step in rollout(policy, plant, most, seed):
            if isinstance(step, Question):
                step.plan += (yield step) or ()
                continue
            film.append((plant.sight.frames[next(iter(step.observation.images))], step.observation))
            if plant.scene.solved:
                break
    except ShadowError as error:  # the guard's refusal, which would end a real trial too
        outcome, message = "fault", str(error)
    return Trial(
        outcome="success" if plant.scene.solved else outcome,
        seed=seed,
        steps=len(film),
        seconds=began and round((plant.now() - began) / 1e9, 2),
        message=f"{plant.note} {message}".strip(),
    ), film
