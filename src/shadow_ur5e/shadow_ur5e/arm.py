"""A Universal Robots arm, through ur_rtde.

Every move is asynchronous: a blocking one cannot be stopped, starves the controller's watchdog, and hangs when the
link fails.
"""

import math
import time
from contextlib import suppress

import numpy as np
from dashboard_client import DashboardClient
from rtde_control import RTDEControlInterface
from rtde_receive import RTDEReceiveInterface

from shadow_bridge.drivers import ArmState, DeviceError, Setup
from shadow_core.poses import Floats, Pose
from shadow_ur5e.pursuit import RAMP_SECONDS, Pursuit

# Named, since older controllers lack some of the library's defaults.
VARIABLES = [
    *("timestamp", "actual_q", "actual_qd", "actual_TCP_pose", "actual_TCP_force"),
    *("robot_mode", "safety_status_bits", "payload"),
]
RUNNING = 7  # of the robot's modes
PROTECTIVE_STOP = 1 << 2
SAFETY_STOPS = {
    1 << 7 | 1 << 6 | 1 << 5: "an emergency stop. Release the button and power the arm on",
    PROTECTIVE_STOP: "a protective stop. Clear what it met, and wait 5 s",
    1 << 4: "a safeguard stop. Close the guard",
    1 << 9 | 1 << 8: "a safety violation or fault. See the pendant",
}
BRAKING = 4.0  # metres a second squared
SERVO_PERIOD, SERVO_LOOKAHEAD, SERVO_GAIN = 0.008, 0.06, 300.0
STILL = 0.01  # radians a second
UNLOCK_SECONDS = 3.0


class UrArm:
    def __init__(self, setup: Setup) -> None:
        self._address = str(setup.arm.address)
        # The controller works in `base`, which is half a turn from the URDF's root.
        self._base_from_controller = setup.frame("base")
        self._operation: int | None = None  # the controller's id before the move that is under way
        self._pursuit: Pursuit | None = None
        self._served = 0.0  # when the last set point was sent
        self._guiding = False
        self._timestamp, self._stamp = math.nan, 0
        self._control: RTDEControlInterface | None = None
        try:
            self._receive = RTDEReceiveInterface(self._address, variables=VARIABLES)
            if setup.recover and self._receive.getSafetyStatusBits() & PROTECTIVE_STOP:
                self._unlock()
            if not self._stopped():  # otherwise the controller would run no script
                self._take_control(setup)
        except RuntimeError as error:
            raise DeviceError(
                f"Cannot connect to the UR at {self._address}: {str(error).strip().rstrip('.')}. Check the address,"
                " that the pendant is in Remote Control, and that no fieldbus or other client holds the RTDE registers."
            ) from None

    def state(self) -> ArmState:
        receive, control = self._receive, self._control
        # Both interfaces go on returning their last values after the link has failed.
        if not receive.isConnected() or (control and not control.isConnected()):
            raise DeviceError(f"Lost the link to the UR at {self._address}.")
        if (timestamp := receive.getTimestamp()) != self._timestamp:
            self._timestamp, self._stamp = timestamp, time.time_ns()
        fault = self._stopped() or self._script_fault()
        if control and not fault:
            self._drive(control)
        moving = self._operation is not None or bool(self._pursuit and not self._pursuit.arrived)
        return ArmState(
            self._stamp,
            np.array(receive.getActualQ()),
            self._pose(),
            moving=not fault and (moving or max(map(abs, receive.getActualQd())) > STILL),
            force=math.hypot(*receive.getActualTCPForce()[:3]),
            fault=fault,
            payload=receive.getPayload(),
        )

    def move_tool(self, base_from_tool: Pose, speed: float, turn_speed: float) -> None:
        control = self._ready()
        metres, radians = self._pose().distance_to(base_from_tool)
        if radians > metres:  # moveL has one speed, in metres a second, which says nothing certain of a turn
            self.servo(base_from_tool, speed, turn_speed)
        elif metres > 1e-5:
            speed = min(speed, turn_speed * metres / max(radians, 1e-9))
            self._begin(control)
            control.moveL(self._vector(base_from_tool), speed, speed / RAMP_SECONDS, True)

    def move_joints(self, joints: Floats, speed: float) -> None:
        control = self._ready()
        self._begin(control)
        control.moveJ(joints.tolist(), speed, speed / (3 * RAMP_SECONDS), True)

    def servo(self, base_from_tool: Pose, speed: float, turn_speed: float) -> None:
        if self._pursuit is None:
            self._ready()
            self._pursuit, self._served = Pursuit(self._pose()), time.monotonic()
        self._pursuit.aim(base_from_tool, speed, turn_speed)

    def guide(self) -> None:
        self._guiding = self._ready().teachMode()

    def stop(self) -> None:
        control, pursuit, guiding = self._control, self._pursuit, self._guiding
        self._pursuit, self._guiding = None, False
        if not control or not control.isConnected():  # a command would reconnect
            return
        if guiding:
            control.endTeachMode()
        elif pursuit:
            control.servoStop(BRAKING)
        elif self._operation is not None:
            self._begin(control)
            control.stopL(BRAKING, True)

    def close(self) -> None:
        self.stop()
        with suppress(DeviceError):
            while self.state().moving:
                time.sleep(SERVO_PERIOD)
            if self._control:
                self._control.stopScript()  # or its watchdog would leave an error on the pendant

    def _take_control(self, setup: Setup) -> None:
        self._control = control = RTDEControlInterface(self._address)
        flange_from_tool = setup.frame("tool0").inverse() @ setup.base_from_tool
        control.setTcp([*flange_from_tool.translation, *flange_from_tool.rotvec])
        if setup.payload:
            control.setPayload(setup.payload.mass, list(setup.payload.centre))
        control.zeroFtSensor()
        # If this process dies too, the controller stops by itself.
        if not control.setWatchdog(1 / setup.limits.max_silence):
            raise RuntimeError("it did not arm its watchdog")

    def _unlock(self) -> None:
        dashboard = DashboardClient(self._address)
        dashboard.connect()
        with suppress(RuntimeError):  # too early: the stop stays, and its message says to wait
            dashboard.unlockProtectiveStop()
            deadline = time.monotonic() + UNLOCK_SECONDS
            while self._stopped() and time.monotonic() < deadline:
                time.sleep(0.02)
        dashboard.disconnect()

    def _stopped(self) -> str:
        bits = self._receive.getSafetyStatusBits()
        for mask, what in SAFETY_STOPS.items():
            if bits & mask:
                return f"The UR is in {what}."
        if self._receive.getRobotMode() != RUNNING:
            return "The UR is not running. Power it on and release its brakes."
        return ""

    def _script_fault(self) -> str:
        if self._control and self._control.isProgramRunning():
            return ""
        # The two interfaces are a packet apart, so the cause may be about to arrive.
        time.sleep(3 * SERVO_PERIOD)
        return self._stopped() or "The UR's control script has stopped. The pendant's log says why."

    def _drive(self, control: RTDEControlInterface) -> None:
        """Sends the next set point, or else tells the controller's watchdog that we are alive."""
        if self._operation is not None:
            progress = control.getAsyncOperationProgressEx()
            if progress.operationId() != self._operation and not progress.isAsyncOperationRunning():
                self._operation = None
        if self._pursuit is None:
            control.kickWatchdog()
            return
        now = time.monotonic()
        # After a pause the set point must not leap to catch up.
        seconds, self._served = min(now - self._served, 3 * SERVO_PERIOD), now
        control.servoL(
            self._vector(self._pursuit.advance(seconds)), 0.0, 0.0, SERVO_PERIOD, SERVO_LOOKAHEAD, SERVO_GAIN
        )

    def _ready(self) -> RTDEControlInterface:
        """The controller, out of servoing and guiding. A command that it then ignores shows in the next state."""
        if not self._control or not self._control.isConnected():
            raise DeviceError(self._stopped() or f"Lost the link to the UR at {self._address}.")
        if self._pursuit or self._guiding:
            self.stop()
        return self._control

    def _begin(self, control: RTDEControlInterface) -> None:
        self._operation = control.getAsyncOperationProgressEx().operationId()

    def _pose(self) -> Pose:
        vector = self._receive.getActualTCPPose()
        return self._base_from_controller @ Pose.from_rotvec(vector[:3], vector[3:])

    def _vector(self, base_from_tool: Pose) -> list[float]:
        pose = self._base_from_controller.inverse() @ base_from_tool
        return [*pose.translation, *pose.rotvec]
