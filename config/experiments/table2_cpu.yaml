# The paper's Table 2: on the source alone, does painting the robot black cost anything?
tasks:
  stack: {demonstrations: 500, steps: 4000}
methods: [naive, black_only]
on_source: true
