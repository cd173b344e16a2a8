# Targets beyond the paper's: several at once, one that stands elsewhere, and one that picks its own elbow.
tasks:
  stack: {demonstrations: 500, steps: 4000}
robots: [sawyer+robotiq_2f85, iiwa+robotiq_2f85, ur5e+robotiq_2f85]
placements:  # from the Panda's place, the IIWA cannot fold enough for the nearest cubes
  iiwa+robotiq_2f85: [-0.1, 0, 0, 0]
variants:
  default:
  three_targets: {together: true}
  moved_base: {robots: [ur5e+robotiq_2f85], placement: [0, -0.3, 0, 90]}
  elbow_plus_5cm: {robots: [iiwa+robotiq_2f85], elbow: 0.05}
  elbow_minus_5cm: {robots: [iiwa+robotiq_2f85], elbow: -0.05}
  no_noise_training: {robots: [iiwa+robotiq_2f85], noise: false}
  elbow_plus_5cm_no_noise_training: {robots: [iiwa+robotiq_2f85], elbow: 0.05, noise: false}
  elbow_minus_5cm_no_noise_training: {robots: [iiwa+robotiq_2f85], elbow: -0.05, noise: false}
