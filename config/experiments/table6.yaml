# The paper's Table 6: trained and run on one robot, for each robot.
# At the settings of its Table 5. The files to replay are MimicGen's core datasets, and robomimic's proficient-human Can.
simulator: robosuite
tasks:
  stack: {replay: stack_d0.hdf5, preset: paper_sim_84, max_steps: 200}
  can: {replay: can_ph.hdf5, preset: paper_sim_84, max_steps: 200}
  coffee: {replay: coffee_d0.hdf5, preset: paper_sim_84, max_steps: 300}
  kitchen: {replay: kitchen_d0.hdf5, preset: paper_sim_84, max_steps: 750}
methods: [naive]
robots: [sawyer+robotiq_2f85, iiwa+robotiq_2f85, ur5e+robotiq_2f85,
         panda+franka_hand, sawyer+franka_hand, iiwa+franka_hand, ur5e+franka_hand]
on_source: true
variants:
  target_on_target: {train_on_target: true, noise: false}
