<?xml version="1.0"?>
<!-- The Franka Hand as robosuite has it, with its joint names. The fingers sit 6 mm deeper than the maker's. -->
<robot name="franka_hand" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:include filename="macros.xacro"/>
  <xacro:property name="meshes" value="package://robosuite/models/assets/grippers/meshes/panda_gripper"/>

  <xacro:mesh_link name="hand" mesh="${meshes}/hand_vis.stl" rgba="1 1 1 1"/>
  <xacro:frame name="tool" parent="hand" xyz="0 0 0.0974"/>
  <xacro:mesh_link name="left_finger" mesh="${meshes}/finger_vis.stl" rgba="0.5 0.5 0.5 1"/>
  <xacro:mesh_link name="right_finger" mesh="${meshes}/finger_vis.stl" rgba="0.5 0.5 0.5 1" rpy="0 0 ${pi}"/>
  <xacro:moving name="finger_joint1" type="prismatic" parent="hand" child="left_finger"
                xyz="0 0 0.0524" axis="0 1 0" lower="0" upper="0.04"/>
  <xacro:moving name="finger_joint2" type="prismatic" parent="hand" child="right_finger"
                xyz="0 0 0.0524" axis="0 1 0" lower="-0.04" upper="0" follows="finger_joint1" by="-1"/>
  <xacro:frame name="left_fingertip" parent="left_finger" xyz="0 0 0.045"/>
  <xacro:frame name="right_fingertip" parent="right_finger" xyz="0 0 0.045"/>
</robot>
