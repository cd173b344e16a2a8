import subprocess
import sys

PROGRAM = """
import signal, sys, threading, time, traceback
from shadow_node import container

def waits():
    frames = traceback.extract_stack(sys._current_frames()[threading.main_thread().ident])
    return [frame.name for frame in frames[-3:]] == ["wait"] * 3

def strike():
    while not waits():
        time.sleep(0.01)
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)

threading.Thread(target=strike, daemon=True).start()
print(container.run([]))
"""


def test_a_signal_that_lands_on_another_thread_ends_the_process():
    """The kernel picks another thread when a launcher's SIGTERM follows the terminal's Ctrl-C."""
    assert subprocess.check_output([sys.executable, "-c", PROGRAM], text=True, timeout=60) == "True\n"
