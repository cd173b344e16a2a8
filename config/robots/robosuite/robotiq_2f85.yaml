name: robotiq_2f85
urdf: package://shadow_bringup/urdf/robosuite_robotiq_2f85.urdf.xacro
tool: tool
joint: finger_joint
fingertips: [left_fingertip, right_fingertip]
