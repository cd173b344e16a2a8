"""What a session is told, and what it does with a demonstration."""

from collections.abc import Callable
from typing import Literal

from pydantic import Field

from shadow_node.base import ShadowNode
from shadow_node.calls import TriggerClient
from shadow_node.parameters import RigParameters

STOP_REQUEST = "Stopped on request."  # the cause that the bridge gives for a call of bridge/stop


class SessionParameters(RigParameters):
    mode: Literal["record", "eval"] = Field(description="Whether episodes are demonstrations or trials of a policy")
    out: str = Field(description="Folder for results.json and the trials' videos")
    seed: int = Field(0, ge=0, lt=2**31, description="Of the first trial's diffusion noise; each trial adds one")
    max_steps: int = Field(0, ge=0, lt=2**31, description="A trial's step limit; 0 takes the checkpoint's")
    record_trials: int = Field(-1, ge=-1, description="How many trials get a bag and a video; -1 for all")
    guide: bool = Field(False, description="Demonstrate by moving the arm by hand")
    dry_run: bool = Field(False, description="Never start the bridge; trials go in a row of their own")
    watch: Literal["block", "warn", "off"] = Field("off", description="What a start does about the watch's alarm")
    simulator: str = Field("real", description="For the row in results.json: where the trials run")
    task: str = Field("", description="For the row in results.json: the task's name")
    method: str = Field("", description="For the row in results.json: the checkpoint's method")
    source: str = Field("", description="For the row in results.json: the robot that gave the demonstrations")
    variant: str = Field("default", description="For the row in results.json: what differs from the default")
    checkpoint_hash: str = Field("", description="Stored with each trial: the digest of the policy's weights")


class Recorder:
    """The recorder's services."""

    def __init__(self, node: ShadowNode) -> None:
        self.start, self.keep, self.discard = (
            TriggerClient(node, f"recorder/{name}") for name in ("start", "keep", "discard")
        )


class Demonstrations:
    """A person moves the arm, and the recorder owns all that is stored."""

    VERDICTS = ("keep", "discard")
    pending = False  # whether a verdict that failed can be given again

    def __init__(self, node: ShadowNode, go_home: Callable[[], None]) -> None:
        self._recorder, self._go_home = Recorder(node), go_home
        self._guide = TriggerClient(node, "bridge/guide") if node.parameters.guide else None

    def begin(self) -> str:
        self._go_home()
        if self._guide:
            self._guide()
        self._recorder.start()
        return "Recording."

    def watch(self) -> None:
        """A demonstration never ends by itself."""

    def interrupt(self, cause: str) -> None:
        """The recording goes on until the verdict."""

    def finish(self, verdict: str) -> str:
        return self._recorder.keep() if verdict == "keep" else self._recorder.discard() or "Discarded."

    def close(self) -> None:
        """The recorder finishes an open bag itself."""
