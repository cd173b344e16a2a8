name: iiwa
urdf: package://robosuite/models/assets/robots/iiwa/robot.xml
flange: right_hand
rest: [0.0, 0.7, 0.0, -1.6, 0.0, 0.85, 0.0]
rest_weights: [1, 1, 300, 1, 1, 1, 1]
