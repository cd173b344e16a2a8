# From the Panda to the UR5e in robosuite. It needs `make robosuite`.
simulator: robosuite
tasks:
  lift: {demonstrations: 200, steps: 2000}
  stack: {demonstrations: 500, steps: 4000}
methods: [shadow, naive]
robots: [ur5e+robotiq_2f85]
on_source: true
