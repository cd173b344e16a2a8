"""A trial: one episode of the policy, stored with its outcome and the evidence for it."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from rclpy.task import Future
from sensor_msgs.msg import CameraInfo

from shadow_core.cameras import Camera, Intrinsics
from shadow_core.errors import ShadowError
from shadow_core.rig import Rig
from shadow_data.results import Outcome, Result, Trial, add_trials, read_results
from shadow_interfaces.action import RunEpisode
from shadow_node import qos
from shadow_node.actions import ActionClient
from shadow_node.base import ShadowNode
from shadow_node.calls import finished, result_of, wait_until
from shadow_node.mailbox import Mailbox
from shadow_node.messages import intrinsics_from_msg
from shadow_operator.episodes import STOP_REQUEST, Recorder, SessionParameters
from shadow_operator.film import Film

POLICY_SECONDS = 10.0  # to take a goal, or to finish the prediction that a cancel interrupts


@dataclass
class _Run:
    seed: int
    started: datetime = field(default_factory=lambda: datetime.now().astimezone())
    goal: Any = None
    result: Future | None = None
    steps: int = 0
    # The first cause of its end stands: stopping the arm also makes the policy report a fault.
    ending: tuple[Outcome, str] | None = None
    recording: bool = False
    bag: Path | None = None
    video: Path | None = None


def _ending(cause: str) -> tuple[Outcome, str]:
    """What a trial counts as unless a person calls it a success."""
    if cause.startswith(STOP_REQUEST):
        return "failure", ""
    return ("fault", cause) if cause else ("timeout", "")


class Trials:
    VERDICTS = ("success", "failure", "discard")

    def __init__(
        self, node: ShadowNode, rig: Rig, on_step: Callable[[int], None], on_end: Callable[[str], None]
    ) -> None:
        self._node, self._rig, self._on_step, self._on_end = node, rig, on_step, on_end
        self._parameters: SessionParameters = node.parameters
        self._out = Path(self._parameters.out).expanduser().resolve()
        self._results = self._out / "results.json"
        read_results(self._results)  # refuses a broken file now, and not after the first trial
        named = self._parameters.model_dump(
            include={"simulator", "task", "method", "source", "seed", "checkpoint_hash"}
        )
        self._row = Result(
            **named, robot=rig.robot.name, variant="dry_run" if self._parameters.dry_run else self._parameters.variant
        )
        self._judged = 0
        self._run: _Run | None = None
        self._recorder = Recorder(node)
        self._policy = ActionClient(node, RunEpisode, "policy/run_episode")
        self._intrinsics: dict[str, Intrinsics] = {}
        self._infos = {
            name: Mailbox(node, CameraInfo, rig.info_topic(name), qos.LATEST)
            for name, camera in rig.cameras.items()
            if camera.intrinsics is None
        }
        self._film = Film(node, rig.camera()[1].fps)

    @property
    def pending(self) -> bool:
        return self._run is not None

    def begin(self) -> str:
        wait_until(self._node, self._policy.server_is_ready, "the policy")
        run = _Run(self._parameters.seed + self._judged)
        if self._parameters.record_trials < 0 or self._judged < self._parameters.record_trials:
            run.bag = Path(self._recorder.start())
            run.recording, run.video = True, self._out / f"videos/{run.started:%Y%m%d_%H%M%S_%f}.mp4"
            self._film.start(run.video)
        self._run = run
        try:
            goal = RunEpisode.Goal(max_steps=self._parameters.max_steps, seed=run.seed)
            sent = self._policy.send_goal_async(goal, lambda message: self._on_feedback(run, message.feedback.step))
            run.goal = result_of(self._node, sent, "the policy", POLICY_SECONDS)
            if not run.goal.accepted:
                raise ShadowError("The policy refused to start: it is inactive, or still runs another episode.")
        except ShadowError:
            self._discard(run)
            raise
        run.result = run.goal.get_result_async()
        return f"Trial {self._judged + 1} is running{', as a dry run' * self._parameters.dry_run}."

    def watch(self) -> None:
        """From now on, `on_end` hears of the episode's end, even if that has already come."""
        run = self._run
        assert run and run.result
        run.result.add_done_callback(lambda future: self._on_result(run, future.result().result))
        self._node.executor.wake()  # type: ignore[union-attr]

    def interrupt(self, cause: str) -> None:
        if (run := self._run) and run.result and not run.result.done() and not run.ending:
            run.ending = _ending(cause)
            run.goal.cancel_goal_async()
            self._film.cut()

    def finish(self, verdict: str) -> str:
        run = self._run
        assert run and run.result
        if self._node.process.wait(finished(run.result), POLICY_SECONDS):  # a policy that was killed never answers
            self._note_result(run, run.result.result().result)
        if verdict == "discard":
            self._discard(run)
            return "Discarded."
        note = ""
        if run.recording:
            run.recording = False
            try:
                self._recorder.keep()
            except ShadowError as error:  # the outcome is worth more than its bag
                note = f"Its bag is incomplete: {error}"
        outcome = self._store(run, verdict == "success", note)
        return f"Trial {self._judged}: {outcome}. {note}".strip()

    def close(self) -> None:
        """A trial that nobody judged still counts, or a crash would raise the success rate."""
        if (run := self._run) and run.result:
            run.ending = run.ending or ("fault", str(self._node.process.cause or "The graph was shut down."))
            self._store(run, False, "Nobody judged this trial.")

    def _store(self, run: _Run, success: bool, note: str) -> Outcome:
        note = f"{note} {self._film.finish()}".strip()
        outcome, fault = run.ending or ("failure", "")
        trial = Trial(
            outcome="success" if success else outcome,
            seed=run.seed,
            steps=run.steps,
            message=f"{fault} {note}".strip(),
            time=run.started.isoformat(timespec="seconds"),
            video=self._stored_as(run.video),
            bag=self._stored_as(run.bag),
            calibration=self._calibration(),
        )
        try:
            add_trials(self._results, self._row, [trial])
        except OSError as error:
            raise ShadowError(f"Cannot write {self._results}: {error.strerror}. Mend that and answer again.") from None
        self._run = None
        self._judged += 1
        return trial.outcome

    def _discard(self, run: _Run) -> None:
        self._run = None
        self._film.finish()
        if run.video:
            run.video.unlink(missing_ok=True)
        if run.recording:
            self._recorder.discard()

    def _stored_as(self, path: Path | None) -> str | None:
        return os.path.relpath(path.resolve(), self._out) if path and path.exists() else None

    def _calibration(self) -> dict[str, Camera] | None:
        with suppress(ShadowError):  # a trial that failed for want of a camera has none
            for name, mailbox in self._infos.items():
                for info, _ in mailbox.take():
                    self._intrinsics[name] = intrinsics_from_msg(info)
            return self._rig.calibration(self._intrinsics)
        return None

    def _on_feedback(self, run: _Run, step: int) -> None:
        run.steps = max(run.steps, step)
        if run is self._run:
            self._on_step(step)

    def _on_result(self, run: _Run, result: RunEpisode.Result) -> None:
        self._note_result(run, result)
        if run is self._run:
            self._film.cut()
            self._on_end(result.fault or f"Reached the limit of {result.steps} steps.")

    @staticmethod
    def _note_result(run: _Run, result: RunEpisode.Result) -> None:
        run.steps = result.steps
        run.ending = run.ending or _ending(result.fault)
