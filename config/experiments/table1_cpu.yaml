# The paper's Table 1, with its other two baselines, in the built-in simulator.
tasks:
  stack: {demonstrations: 500, steps: 4000}
methods: [shadow, naive, black_only, mirage]
robots: [ur5e+robotiq_2f85, iiwa+robotiq_2f85]
on_source: true
