# The paper's Table 1: what the target's mask adds.
# At the settings of its Table 5. The files to replay are MimicGen's core datasets, and robomimic's proficient-human Can.
simulator: robosuite
tasks:
  stack: {replay: stack_d0.hdf5, preset: paper_sim_84, max_steps: 200}
methods: [shadow, black_only]
robots: [ur5e+robotiq_2f85, iiwa+robotiq_2f85]
on_source: true
variants:
  no_noise_training: {noise: false}  # as the paper trained
