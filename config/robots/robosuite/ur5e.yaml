name: ur5e
urdf: package://robosuite/models/assets/robots/ur5e/robot.xml
flange: right_hand
rest: [-0.24, -1.45, 2.0, -2.1, -1.571, -1.81]
