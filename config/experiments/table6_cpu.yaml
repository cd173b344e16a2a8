# The paper's Table 6: trained and run on one robot, for each robot.
tasks:
  stack: {demonstrations: 500, steps: 4000}
methods: [naive]
robots: [sawyer+robotiq_2f85, iiwa+robotiq_2f85, ur5e+robotiq_2f85,
         panda+franka_hand, sawyer+franka_hand, iiwa+franka_hand, ur5e+franka_hand]
on_source: true
placements:  # from the Panda's place, the IIWA cannot fold enough for the nearest cubes
  iiwa+franka_hand: [-0.1, 0, 0, 0]
  iiwa+robotiq_2f85: [-0.1, 0, 0, 0]
variants:
  target_on_target: {train_on_target: true}
