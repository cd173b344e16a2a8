name: sawyer
urdf: package://shadow_bringup/urdf/sawyer.urdf.xacro
flange: right_hand
rest: [-0.34, -1.36, 0.0, 2.12, 0.0, 0.81, -1.735]
# A stiff third joint keeps the elbow up, wherever the tool has been.
rest_weights: [1, 1, 300, 1, 1, 1, 1]
