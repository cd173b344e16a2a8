name: iiwa
urdf: package://shadow_bringup/urdf/iiwa.urdf.xacro
flange: iiwa_mount
rest: [0.0, 0.53, 0.0, -1.8, 0.0, 0.81, 0.0]
# A stiff third joint keeps the elbow above the line from shoulder to wrist.
rest_weights: [1, 1, 300, 1, 1, 1, 1]
