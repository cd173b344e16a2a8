x-shadow: &shadow
  # The robots' controllers are on the host's network. ROS traffic still stays on loopback.
  network_mode: host
  # The host's /dev/shm: Docker's 64 MB would hold the image buffers of only two processes.
  ipc: host
  init: true
  stdin_open: true
  tty: true
  stop_grace_period: 20s
  working_dir: /data
  environment:
    DISPLAY: ${DISPLAY:-}
    QT_X11_NO_MITSHM: "1"
    # For `ros2` commands in the container. A graph takes network:=lan.
    SHADOW_NETWORK: ${SHADOW_NETWORK:-loopback}
  volumes:
    - ${SHADOW_DATA:-../out}:/data
    - /tmp/.X11-unix:/tmp/.X11-unix:ro
    # All of /dev, so that a camera that is plugged in again reappears. The rules below say what may be opened.
    - /dev:/dev
  device_cgroup_rules:
    - c 81:* rmw  # video4linux
    - c 189:* rmw  # USB, for a RealSense
    - c 188:* rmw  # USB serial, for a Robotiq
    - c 13:* rmw  # gamepads
    - c 226:* rmw  # graphics, for RViz
  # libfranka's control loop
  cap_add: [SYS_NICE]
  ulimits:
    rtprio: 99
    memlock: -1

services:
  cpu:
    <<: *shadow
    image: shadow:cpu
    build:
      context: ..
      dockerfile: docker/Dockerfile

  gpu:
    <<: *shadow
    image: shadow:gpu
    profiles: [gpu]
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        TORCH_INDEX: ""
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu, compute, utility, graphics, display]
