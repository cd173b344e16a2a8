# The paper's Figure 5: other robots, with the same gripper.
tasks:
  stack: {demonstrations: 500, steps: 4000}
methods: [shadow, naive, mirage]
robots: [sawyer+robotiq_2f85, iiwa+robotiq_2f85, ur5e+robotiq_2f85]
placements:  # from the Panda's place, the IIWA cannot fold enough for the nearest cubes
  iiwa+robotiq_2f85: [-0.1, 0, 0, 0]
