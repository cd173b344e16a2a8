<?xml version="1.0"?>
<robot name="franka_hand" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:include filename="macros.xacro"/>
  <xacro:property name="meshes" value="package://pybullet_data/franka_panda/meshes/visual"/>
  <xacro:property name="white" value="0.95 0.95 0.95 1"/>

  <xacro:mesh_link name="panda_hand" mesh="${meshes}/hand.obj" rgba="${white}"/>
  <xacro:frame name="tool" parent="panda_hand" xyz="0 0 0.1034"/>

  <xacro:mesh_link name="panda_leftfinger" mesh="${meshes}/finger.obj" rgba="${white}"/>
  <xacro:mesh_link name="panda_rightfinger" mesh="${meshes}/finger.obj" rgba="${white}" rpy="0 0 ${pi}"/>
  <xacro:moving name="panda_finger_joint1" type="prismatic" parent="panda_hand" child="panda_leftfinger"
                xyz="0 0 0.0584" axis="0 1 0" lower="0" upper="0.04"/>
  <xacro:moving name="panda_finger_joint2" type="prismatic" parent="panda_hand" child="panda_rightfinger"
                xyz="0 0 0.0584" axis="0 -1 0" lower="0" upper="0.04" follows="panda_finger_joint1"/>
  <xacro:frame name="left_fingertip" parent="panda_leftfinger" xyz="0 0 0.045"/>
  <xacro:frame name="right_fingertip" parent="panda_rightfinger" xyz="0 0 0.045"/>
</robot>
