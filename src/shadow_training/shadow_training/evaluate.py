"""Closed-loop rollouts in simulation, without ROS. Several scenes run side by side, and share the policy's batches."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

from shadow_core.cameras import Pixels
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
Film = list[tuple[Pixels, Pixels]]  # the scene camera's frame and its edit, at each step
Episode = Generator[Question, list[ToolTarget] | None, tuple[Trial, Film]]


def evaluate(
    evaluation: Evaluation, out: Path, on_progress: Callable[[int, int], None] | None = None, *, resume: bool = False
) -> Result:
    """Adds a row to `out/results.json`, and returns it. With `resume`, it completes a row of the same evaluation."""
    settings, rig, empty = evaluation.prepare()
    row, simulator = empty, find_simulator(evaluation.simulator)
    if resume:
        row = next((stored for stored in read_results(out / "results.json") if stored.same_experiment(row)), row)
    seeds = range(evaluation.seed + row.episodes, evaluation.seed + evaluation.episodes)
    if not seeds:
        return row
    batch = min(evaluation.batch, len(seeds)) if evaluation.motion == "blocking" else 1
    plants = [
        SimPlant(settings, simulator, rig, evaluation.task, evaluation.faults, evaluation.renderer)
        for _ in range(batch)
    ]
    policy = Policy.load(evaluation.checkpoint, evaluation.device, batched=batch > 1)
    trials, filmed = [], Counter(trial.outcome for trial in row.trials if trial.video)
    for trial, film in _episodes(policy, plants, evaluation, iter(seeds)):
        if film and filmed[trial.outcome] < evaluation.videos:
            filmed[trial.outcome] += 1
            trial = trial.replace(video=f"videos/{empty.digest()}_{trial.seed}.mp4")
            with VideoWriter(out / str(trial.video), VIDEO_FPS) as writer:
                for raw, edited in film:
                    writer.add(side_by_side(raw, edited))
        trials.append(trial)
        if on_progress:
            on_progress(row.episodes + len(trials), evaluation.episodes)
    if plants[0].watch.warning and settings.method == "shadow" and not any(evaluation.faults.camera_noise):
        console.print(plants[0].watch.warning)
    trials.sort(key=lambda trial: trial.seed)
    if resume:
        return add_trials(out / "results.json", empty, trials)
    add_results(out / "results.json", [row := row.with_trials(trials)])
    return row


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
            scene, edited = next(iter(step.observation.images.items()))
            film.append((plant.sight.frames[scene], edited))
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
