name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  # The whole suite on a real Jazzy install, the tests marked ros_install included.
  jazzy:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - run: docker build --file docker/Dockerfile --tag shadow:cpu .
      - run: docker run --rm --init --shm-size 4g shadow:cpu make test
