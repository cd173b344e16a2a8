"""A UR controller: RTDE, the dashboard and the script port.

It runs no URScript. It answers on the registers as the script of ur_rtde 1.6.5 would, and moves a kinematic arm.
"""

import struct
import time
from collections import defaultdict, deque

import numpy as np

from tests.standins.server import Server, lines
from tests.standins.ur_motion import DH, Arm, matrix, twist

HOME = (-0.28, -1.65, 1.72, -1.64, -1.5708, -1.8508)
NORMAL, PROTECTIVE_STOP, EMERGENCY_STOP = 1, 1 << 2, 1 << 7
MOVE_J, MOVE_L, ZERO_FORCE, SERVO_STOP, PAYLOAD, TEACH, END_TEACH = 1, 3, 8, 16, 17, 18, 19
SERVO_L, SET_TCP, STOP_L, WATCHDOG, STOP_SCRIPT = 24, 29, 33, 35, 255
MOTIONS, STOPS = (MOVE_J, MOVE_L, SERVO_L), (STOP_L, SERVO_STOP)
READY, DONE = 1, 2


def wire_type(name):
    if name.startswith("actual_") or name == "external_force_torque":
        return "VECTOR6D", "6d"
    if name.endswith("_bits") or name == "runtime_state":
        return "UINT32", "I"
    return ("INT32", "i") if "_int_" in name or name == "robot_mode" else ("DOUBLE", "d")


class UrController(Server):
    def __init__(self, joints=HOME, dh=DH):
        self.arm = Arm(joints, dh)
        self.safety, self.powered, self.playing, self.teaching, self.frozen = NORMAL, True, False, False, False
        self.force, self.payload = 0.0, 0.0
        self.log = deque(maxlen=10_000)  # (monotonic time, command)
        self._inputs, self._handshake, self._executing = defaultdict(float), 0, False
        self._operation, self._watchdog, self._written, self._time = 0, None, 0.0, 0.0
        self._posed = None
        super().__init__({30004: self._rtde, 29999: self._dashboard, 30003: self._script})

    @property
    def joints(self):
        return self.arm.joints

    @property
    def moving(self):
        return self.arm.running or bool(np.abs(self.arm.velocity).max() > 0)

    def commands(self, kinds):
        """When each of these kinds of command arrived."""
        with self.lock:
            return [when for when, command in self.log if command in kinds]

    def safety_stop(self, bits):
        with self.lock:
            self.safety = bits
            self._end_script()

    def greet(self, client):
        client.recipes, client.outputs, client.started = [], [], False
        if client.port == 29999:
            self.send(client, b"Connected: a stand-in dashboard server\n")

    def cycle(self, seconds):
        if self._watchdog and time.monotonic() - self._written > self._watchdog:
            self._end_script()
        try:
            if self.playing:
                self._step_script()
            self.arm.advance(seconds)
        except ValueError:  # a pose out of reach ends a real script too
            self._end_script()
        if not self.frozen:
            self._time += seconds
            self._publish()

    def _end_script(self):
        self.playing, self.teaching, self._watchdog, self._handshake = False, False, None, 0
        self.arm.halt()

    def _step_script(self):
        command = int(self._inputs["input_int_register_0"])
        values = np.array([self._inputs[f"input_double_register_{i}"] for i in range(11)])
        if command == SERVO_L:  # the one command that needs no handshake
            self.arm.servo(matrix(values), values[9])
        if command in (0, SERVO_L):
            self._handshake, self._executing = READY, False
        elif not self._executing:
            self._handshake, self._executing = DONE, True
            self._execute(command, values)

    def _execute(self, command, values):
        self._operation += command in (MOVE_J, MOVE_L, STOP_L)
        assert command not in (MOVE_J, MOVE_L) or self._inputs["input_int_register_1"], "a blocking move"
        if command == MOVE_J:
            self.arm.move_joints(values[:6], values[6], values[7])
        elif command == MOVE_L:
            self.arm.move_linear(matrix(values), values[6], values[7])
        elif command in STOPS:
            self.arm.brake(values[0])
        elif command == SET_TCP:
            self.arm.tcp, self._posed = matrix(values), None
        elif command == PAYLOAD:
            self.payload = values[0]
        elif command in (TEACH, END_TEACH):
            self.teaching = command == TEACH
        elif command == WATCHDOG:
            self._watchdog = 1 / values[0]
        elif command == STOP_SCRIPT:
            self._end_script()
        else:
            assert command == ZERO_FORCE, command

    def _publish(self):
        if self._posed is not self.arm.joints:
            self._posed, self._vector = self.arm.joints, twist(np.eye(4), self.arm.pose)
        outputs = {
            "timestamp": [self._time],
            "actual_q": self.arm.joints,
            "actual_qd": self.arm.velocity,
            "actual_TCP_pose": self._vector,
            "actual_TCP_force": [0, 0, self.force, 0, 0, 0],
            "payload": [self.payload],
            "robot_mode": [7 if self.powered else 3],
            "safety_status_bits": [self.safety],
            "runtime_state": [2 if self.playing else 1],
            "output_int_register_0": [self._handshake],
            "output_int_register_2": [self._operation % 128 << 24 | self.arm.running << 15],
        }
        for client in self.clients:
            if client.started:
                values = [value for name in client.outputs for value in outputs.get(name, [0])]
                self._reply(client, 85, struct.pack(client.layout, 1, *values))

    def _reply(self, client, kind, payload):
        self.send(client, struct.pack(">HB", len(payload) + 3, kind) + payload)

    def _rtde(self, client):
        while len(client.buffer) >= 3 and len(client.buffer) >= (size := int.from_bytes(client.buffer[:2])):
            kind, payload, client.buffer = client.buffer[2], client.buffer[3:size], client.buffer[size:]
            if kind == 85:
                self._write_inputs(*client.recipes[payload[0] - 1], payload)
            elif kind in (79, 73):
                names = payload[8 if kind == 79 else 0 :].decode().strip(",").split(",")
                types, codes = zip(*map(wire_type, names), strict=True)
                if kind == 79:
                    client.outputs, client.layout = names, ">B" + "".join(codes)
                else:
                    client.recipes.append((names, ">B" + "".join(codes)))
                self._reply(client, kind, bytes([max(1, len(client.recipes))]) + ",".join(types).encode())
            elif kind == 118:
                self._reply(client, kind, struct.pack(">4I", 5, 12, 0, 0))
            else:  # the protocol's version, start and pause
                self._reply(client, kind, b"\1")
                client.started = kind == 83

    def _write_inputs(self, names, layout, payload):
        self._inputs.update(zip(names, struct.unpack(layout, payload)[1:], strict=True))
        self._written = time.monotonic()
        if command := self._inputs["input_int_register_0"]:
            self.log.append((self._written, command))

    def _dashboard(self, client):
        for line in lines(client):
            if line == "stop":
                self._end_script()
            elif line == "unlock protective stop" and self.safety == PROTECTIVE_STOP:
                self.safety = NORMAL
            answers = {
                "PolyscopeVersion": "URSoftware 5.12.0.0 (Jan 01 2024)",
                "get serial number": "20245500001",
                "stop": "Stopped",
                "unlock protective stop": "Protective stop releasing",
            }
            self.send(client, f"{answers[line]}\n".encode())

    def _script(self, client):
        if client.buffer.rstrip().endswith(b"\nend"):
            client.buffer = b""
            self.playing = self.safety == NORMAL and self.powered
