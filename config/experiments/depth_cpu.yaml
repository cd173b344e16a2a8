# Depth-aware masks, in closed loop.
tasks:
  stack: {demonstrations: 500, steps: 4000}
robots: [ur5e+robotiq_2f85]
variants:
  depth: {depth: true}
