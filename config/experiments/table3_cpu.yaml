# The paper's Table 3: error in the target's believed camera pose, with two remedies.
tasks:
  stack: {demonstrations: 500, steps: 4000}
robots: [ur5e+robotiq_2f85]
variants:
  default:
    camera_noise: &levels [[0, 0], [0.003, 0.5], [0.01, 5], [0.02, 10]]
  no_noise_training: {noise: false, camera_noise: *levels}
  refined: {refine: true, camera_noise: [[0, 0], [0.01, 5], [0.02, 10]]}
