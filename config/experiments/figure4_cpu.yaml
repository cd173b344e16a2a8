# The paper's Figure 4: other robots, with another gripper.
tasks:
  stack: {demonstrations: 500, steps: 4000}
methods: [shadow, naive, mirage]
robots: [panda+franka_hand, sawyer+franka_hand, iiwa+franka_hand, ur5e+franka_hand]
placements:  # from the Panda's place, the IIWA cannot fold enough for the nearest cubes
  iiwa+franka_hand: [-0.1, 0, 0, 0]
