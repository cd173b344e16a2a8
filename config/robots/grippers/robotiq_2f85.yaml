name: robotiq_2f85
urdf: package://shadow_bringup/urdf/robotiq_2f85.urdf.xacro
tool: tool
joint: finger_joint
joint_aliases: [robotiq_85_left_knuckle_joint]
fingertips: [left_fingertip, right_fingertip]
