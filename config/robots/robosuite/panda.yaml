name: panda
urdf: package://robosuite/models/assets/robots/panda/robot.xml
flange: right_hand
rest: [0.0, 0.2, 0.0, -2.3, 0.0, 2.5, 0.785]
rest_weights: [1, 1, 300, 1, 1, 1, 1]
