# The paper's Figure 9: each of Figure 4's policies on its target, and on the source.
# At the settings of its Table 5. The files to replay are MimicGen's core datasets, and robomimic's proficient-human Can.
simulator: robosuite
tasks:
  stack: {replay: stack_d0.hdf5, preset: paper_sim_84, max_steps: 200}
  can: {replay: can_ph.hdf5, preset: paper_sim_84, max_steps: 200}
  stack_three: {replay: stack_three_d0.hdf5, preset: paper_sim_84, max_steps: 400}
  coffee: {replay: coffee_d0.hdf5, preset: paper_sim_84, max_steps: 300}
  kitchen: {replay: kitchen_d0.hdf5, preset: paper_sim_84, max_steps: 750}
  mug_cleanup: {replay: mug_cleanup_d0.hdf5, preset: paper_sim_240, max_steps: 400}
robots: [panda+franka_hand, sawyer+franka_hand, iiwa+franka_hand, ur5e+franka_hand]
on_source: true
variants:
  no_noise_training: {noise: false}  # as the paper trained
