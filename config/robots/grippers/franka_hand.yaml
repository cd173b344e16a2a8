name: franka_hand
urdf: package://shadow_bringup/urdf/franka_hand.urdf.xacro
tool: tool
joint: panda_finger_joint1
joint_aliases: [fr3_finger_joint1, fer_finger_joint1]
fingertips: [left_fingertip, right_fingertip]
