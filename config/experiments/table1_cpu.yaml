# The paper's Table 1, with its other two baselines, in the built-in simulator.
tasks:
  stack: {demonstrations: 500, steps: 4000}
methods: [shadow, naive, black_only, mirage]
robots: [ur5e+robotiq_2f85, iiwa+robotiq_2f85]
on_source: true
placements:  # from the Panda's place, the IIWA cannot fold enough for the nearest cubes
  iiwa+robotiq_2f85: [-0.1, 0, 0, 0]
