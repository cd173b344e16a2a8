# The paper's Figure 9: each of Figure 4's policies on its target, and on the source.
tasks:
  stack: {demonstrations: 500, steps: 4000}
robots: [panda+franka_hand, sawyer+franka_hand, iiwa+franka_hand, ur5e+franka_hand]
on_source: true
placements:  # from the Panda's place, the IIWA cannot fold enough for the nearest cubes
  iiwa+franka_hand: [-0.1, 0, 0, 0]
