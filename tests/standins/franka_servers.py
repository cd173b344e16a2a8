"""Runs a simulated Franka on 127.0.0.1, and keeps its joints and top speed in a file that the test maps.

`python franka_servers.py FILE` is franky-sim, which has geometry and a Hand. With a model file after it, and in its own
environment, it is franka-sim, which has reflexes: SIGUSR1 raises one.
"""

import os
import signal
import socket
import sys
import threading

import numpy as np

HOME = (0.0, -0.2, 0.0, -2.2, 0.0, 2.0, 0.785398)
CARTESIAN_REFLEX = 7


def commanded_speed(robot):
    return float(np.linalg.norm(robot.state.O_dP_EE_c[:3]))


def franky_sim(joints):
    import pinocchio
    from franky_sim import SimulationServer
    from franky_sim.mujoco_simulator import MujocoSimulator

    if not hasattr(pinocchio.Frame, "parentJoint"):  # its old name, in the last release that accepts NumPy 1
        pinocchio.Frame.parentJoint = pinocchio.Frame.parent

    with MujocoSimulator() as simulator:
        robot = simulator.add_robot(initial_q=HOME, initial_hand_width=0.08)
        # Its answer is a view of a buffer that the next call overwrites, so it would report the commanded pose.
        robot.kinematics = lambda q, kinematics=robot.kinematics: kinematics(q).copy()
        with SimulationServer(simulator, hostname_candidates=["127.0.0.1"]) as server:
            while True:
                for _ in range(10):
                    server.run_once()
                joints[:] = *robot.inner_state.q, max(joints[7], commanded_speed(robot))


def franka_sim(joints, model):
    os.environ["FR3_MJCF"] = model
    from franka_sim import FrankaSimServer, mujoco_franka_sim

    mujoco_franka_sim.ARM_INITIAL_Q[:] = HOME
    server = FrankaSimServer(host="127.0.0.1", enforce_motion_limits=False, enforce_comm_constraints=False)
    reflex = threading.Event()
    signal.signal(signal.SIGUSR1, lambda *_: reflex.set())

    def watch():
        while True:
            if reflex.wait(0.005):
                reflex.clear()
                server._abort_with_error(CARTESIAN_REFLEX, "a collision")
            if server.gripper_server and server.gripper_server.running:
                joints[:7] = server.physics_sim.get_robot_state()["q"]

    threading.Thread(target=watch, daemon=True).start()
    server.start()


def exit_with_parent():
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    # Both bind their UDP sockets to all interfaces, and have no setting for it.
    bind = socket.socket.bind
    socket.socket.bind = lambda self, address: bind(self, ("127.0.0.1", address[1]))
    threading.Thread(target=exit_with_parent, daemon=True).start()
    shared = np.memmap(sys.argv[1], float, "r+", shape=8)
    franka_sim(shared, sys.argv[2]) if sys.argv[2:] else franky_sim(shared)
