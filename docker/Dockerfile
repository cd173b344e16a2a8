FROM ros:jazzy-ros-base

RUN apt-get update && apt-get install -y --no-install-recommends \
      libusb-1.0-0 python3-dev python3-venv ros-jazzy-cv-bridge ros-jazzy-joy ros-jazzy-rviz2 \
    && rm -rf /var/lib/apt/lists/*

# Not under a home folder, so that the caches made here serve whichever user the container runs as.
ENV XDG_CACHE_HOME=/var/cache/shadow NUMBA_CACHE_DIR=/var/cache/shadow/numba ROS_HOME=/tmp/ros PIP_NO_CACHE_DIR=1

# The index's CPU build of torch satisfies the lock's pin and saves gigabytes. Empty takes PyPI's CUDA build.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
WORKDIR /opt/shadow

# Dependencies first, so that a change of the source keeps this layer.
COPY Makefile pyproject.toml requirements.lock ./
COPY packaging packaging
RUN . /opt/ros/jazzy/setup.sh \
    && python3 -m venv --system-site-packages .venv \
    && .venv/bin/pip install -c requirements.lock ${TORCH_INDEX:+--index-url $TORCH_INDEX} --no-deps torch \
    && make .venv/.ros-install

COPY . .
RUN . /opt/ros/jazzy/setup.sh && make setup && chmod -R a+rwX /var/cache/shadow

ENTRYPOINT ["/opt/shadow/docker/entrypoint"]
CMD ["bash"]
