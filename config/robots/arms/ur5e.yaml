name: ur5e
urdf: package://shadow_bringup/urdf/ur5e.urdf.xacro
flange: tool0
rest: [-0.28, -1.65, 1.72, -1.64, -1.570796, -1.850796]
