PYTHON ?= python3
EXTRAS ?= dev drivers
DEMO_OUT ?= out/demo-$(shell date +%Y%m%d-%H%M%S)
PYTEST ?= pytest -n 2 --dist loadfile

# A Python with the ROS wheels leaves this set, and another environment's would then not find its libraries.
unexport _ROS_WHEELS_BOOTSTRAP_COMPLETE

BUILD_INPUTS := pyproject.toml requirements.lock packaging/CMakeLists.txt $(wildcard src/shadow_interfaces/*.txt src/shadow_interfaces/*/*.*)
# A Panda needs a franky wheel built for its firmware. One that is installed stays.
franka = $$($(1)/bin/pip show -q franky-control 2>/dev/null || echo franka)
# The lock, with other versions of what needs NumPy 2.
NUMPY_1_LOCK := grep -vE '^(numpy|opencv-python-headless|pyarrow|zarr|cmeel-.*|pin|libpinocchio|(lib)?coal|eigenpy)==' requirements.lock | cat - packaging/numpy1.lock

# Before minutes of downloading, and before a .venv is made with the wrong Python.
TOOLS := command -v $${CXX:-c++} >/dev/null && $(PYTHON) -c 'import ensurepip, os, sys, sysconfig; \
  assert (3, 11) <= sys.version_info < (3, 14); os.stat(sysconfig.get_path("include") + "/Python.h")' 2>/dev/null \
  || { echo "Error: set-up needs a C++ compiler, and Python 3.11 to 3.13 with its headers and venv. Run \
  'apt install build-essential python3-dev python3-venv', or choose a Python with 'make PYTHON=python3.12'."; exit 1; }
PIP_FAILED := { echo "Error: pip failed, for the reason above. Set-up needs to reach PyPI. Run make again to go on."; exit 1; }

.PHONY: setup demo test lint test-colcon test-install robosuite test-robosuite lock

ifdef ROS_DISTRO
# A sourced ROS: its own rclpy, colcon for our packages, and none of the ROS wheels.
ENTER := . .venv/bin/activate && . install/local_setup.sh &&

setup: .venv/.ros-install
	.venv/bin/python -m colcon build --base-paths src
	$(ENTER) python -m shadow_bringup.warm

.venv/.ros-install: pyproject.toml requirements.lock
	@test ! -e .venv/.ros-wheels || { echo ".venv holds the ROS wheels, which must not mix with ROS $(ROS_DISTRO). Remove .venv."; exit 1; }
	@$(TOOLS)
	$(PYTHON) -m venv --system-site-packages .venv
	$(NUMPY_1_LOCK) > .venv/constraints.txt
	$(PYTHON) packaging/requirements.py $(EXTRAS) $(call franka,.venv) > .venv/requirements.txt
	@.venv/bin/pip install -r .venv/requirements.txt -c .venv/constraints.txt || $(PIP_FAILED)
	touch $@
else
ENTER := . .venv/bin/activate &&

setup: .venv/.ros-wheels
	$(ENTER) python -m shadow_bringup.warm

.venv/.ros-wheels: $(BUILD_INPUTS)
	@test ! -e .venv/.ros-install || { echo ".venv was made for a ROS install. Source that ROS first, or remove .venv."; exit 1; }
	@$(TOOLS)
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q --retries 1 --upgrade pip
	@.venv/bin/pip install -c requirements.lock -e ".[$$(echo $(EXTRAS) $(call franka,.venv) | tr ' ' ,)]" || $(PIP_FAILED)
	touch $@
endif

demo: setup
	$(ENTER) shadow demo --out $(DEMO_OUT)

lint: setup
	$(ENTER) ruff check . && ruff format --check . && mypy && lint-imports

# franka-sim, which has the reflexes that franky-sim lacks, pins an old NumPy and MuJoCo.
.venv-franka-sim/bin/python:
	$(PYTHON) -m venv .venv-franka-sim && .venv-franka-sim/bin/pip install -q franka-sim==1.1.7 || { rm -rf .venv-franka-sim; exit 1; }

test: lint .venv-franka-sim/bin/python
	$(ENTER) $(PYTEST)

# A lab's way of building, without its ROS install: colcon against the ROS wheels, then the suite from install/ on NumPy 1.26.
test-colcon:
	$(PYTHON) -m venv .venv-colcon
	$(NUMPY_1_LOCK) > .venv-colcon/constraints.txt
	$(PYTHON) packaging/requirements.py --ros-wheels $(EXTRAS) franka > .venv-colcon/requirements.txt
	.venv-colcon/bin/pip install -q -r .venv-colcon/requirements.txt -c .venv-colcon/constraints.txt
	. .venv-colcon/bin/activate && export AMENT_PREFIX_PATH=$$VIRTUAL_ENV CMAKE_PREFIX_PATH=$$VIRTUAL_ENV \
	  && colcon --log-base .venv-colcon/log build --base-paths src --build-base .venv-colcon/build --install-base .venv-colcon/install \
	  && . .venv-colcon/install/local_setup.sh && python -m shadow_bringup.warm && $(PYTEST)

# A wheel, and an install straight from git, each run a short demo in a clean environment outside the checkout.
test-install:
	PYTHON=$(PYTHON) packaging/check-install

# robosuite fails on the lock's MuJoCo, so it has an environment of its own.
robosuite: .venv-robosuite/.installed

.venv-robosuite/.installed: $(BUILD_INPUTS)
	$(PYTHON) -m venv .venv-robosuite
	grep -v '^mujoco' requirements.lock > .venv-robosuite/constraints.txt
	.venv-robosuite/bin/pip install -c .venv-robosuite/constraints.txt -e ".[robosuite]" hypothesis psutil pytest pytest-timeout
	.venv-robosuite/bin/pip install --no-deps robosuite==1.5.2
	touch $@

test-robosuite: robosuite
	. .venv-robosuite/bin/activate && pytest tests/robosuite tests/sim/test_arms.py

lock: setup
	.venv/bin/pip freeze --exclude-editable | sed 's/+cpu$$//' | grep -vE '^(franky-control|py-spy|robosuite)==' > requirements.lock
