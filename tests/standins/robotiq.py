"""A Robotiq 2F-85, behind the URCap's socket or a Modbus RTU port."""

import os
import select
import struct
import threading
import time
import tty

from tests.standins.server import Server, lines

OPEN, CLOSED = 3, 228
COUNTS_A_SECOND = 500
ACTIVATION_SECONDS = 0.2


class Fingers:
    def __init__(self, active=True):
        self.request = {"ACT": int(active), "GTO": 0, "POS": 0, "SPE": 0, "FOR": 0}
        self.position, self.obstacle, self.fault = float(OPEN), CLOSED, 0
        self.requests, self.activations = [], 0
        self._ready_at, self._updated = 0.0, time.monotonic()
        self._echo = dict(self.request)  # the gripper takes a request in one cycle late

    def write(self, **values):
        self.read()
        if values["ACT"] and not self.request["ACT"]:
            self._ready_at, self.activations = time.monotonic() + ACTIVATION_SECONDS, self.activations + 1
        self.fault *= values["ACT"]
        self.request |= values
        self._written = time.monotonic()
        self.requests.append(dict(self.request))

    def read(self):
        now, echo = time.monotonic(), self._echo
        stage = 0 if not echo["ACT"] else 3 if now >= self._ready_at else 1
        goal = min(max(echo["POS"], OPEN), self.obstacle)
        if echo["GTO"] and stage == 3 and not self.fault:
            reach = COUNTS_A_SECOND * (now - self._updated)
            self.position = min(max(goal, self.position - reach), self.position + reach)
        contact = 0 if self.position != goal or not echo["GTO"] else 2 if goal == self.obstacle < CLOSED else 3
        self._updated = now
        if self.requests and now > self._written + 0.02:
            self._echo = dict(self.request)
        return echo | {"STA": stage, "OBJ": contact, "FLT": self.fault, "PRE": echo["POS"], "POS": round(self.position)}


class UrcapPort(Server):
    PERIOD = 0.05

    def __init__(self, fingers):
        self.fingers = fingers  # None for a URCap that finds no gripper
        super().__init__({63352: self._answer})

    def _answer(self, client):
        for verb, *words in map(str.split, lines(client)):
            if verb == "SET":
                self.fingers.write(**dict(zip(words[::2], map(int, words[1::2]), strict=True)))
                self.send(client, b"ack")
            else:
                self.send(client, f"{words[0]} {self.fingers.read()[words[0]] if self.fingers else '?'}\n".encode())


def with_crc(frame):
    crc = 0xFFFF
    for byte in frame:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xA001 if crc & 1 else 0)
    return frame + crc.to_bytes(2, "little")


class ModbusPort:
    def __init__(self, fingers):
        self.fingers, self._silent, self._open = fingers, False, True
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.path = os.ttyname(self._slave)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def cut(self):
        self._silent = True

    def close(self):
        self._open = False
        self._thread.join()
        os.close(self._master)
        os.close(self._slave)

    def _run(self):
        while self._open:
            if select.select([self._master], [], [], 0.05)[0]:
                frame = os.read(self._master, 256)
                if not self._silent and frame[0] == 9 and with_crc(frame[:-2]) == frame:
                    os.write(self._master, with_crc(self._answer(frame)))

    def _answer(self, frame):
        function, register, count = struct.unpack(">BHH", frame[1:6])
        if (function, register, count) == (16, 1000, 3):
            action, _, _, position, speed, force = frame[7:13]
            self.fingers.write(ACT=action & 1, GTO=action >> 3 & 1, POS=position, SPE=speed, FOR=force)
            return frame[:6]
        assert (function, register, count) == (3, 2000, 3)
        now = self.fingers.read()
        flags = now["ACT"] | now["GTO"] << 3 | now["STA"] << 4 | now["OBJ"] << 6
        return bytes([9, 3, 6, flags, 0, now["FLT"], now["PRE"], now["POS"], 0])
