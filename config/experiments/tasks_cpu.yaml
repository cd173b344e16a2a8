# The built-in simulator's other tasks, on the UR5e.
tasks:
  can: {demonstrations: 300, steps: 3000}
  stack_three: {demonstrations: 600, steps: 8000}
methods: [shadow, naive, mirage]
robots: [ur5e+robotiq_2f85]
on_source: true
