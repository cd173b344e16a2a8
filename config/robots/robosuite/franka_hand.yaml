name: franka_hand
urdf: package://shadow_bringup/urdf/robosuite_franka_hand.urdf.xacro
tool: tool
joint: finger_joint1
fingertips: [left_fingertip, right_fingertip]
