name: sawyer
urdf: package://robosuite/models/assets/robots/sawyer/robot.xml
flange: right_hand
rest: [-0.29, -1.1, 0.0, 1.95, 0.0, 0.72, -1.69]
rest_weights: [1, 1, 300, 1, 1, 1, 1]
