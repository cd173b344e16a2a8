<?xml version="1.0"?>
<!-- Universal Robots UR5e, with nominal dimensions and the link and joint names of UR's ROS driver. -->
<robot name="ur5e" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:include filename="macros.xacro"/>
  <xacro:property name="meshes" value="package://airo_models/arms/ur5e/visual"/>
  <xacro:property name="blue" value="0.49 0.68 0.8 1"/>
  <xacro:property name="steel" value="0.66 0.66 0.68 1"/>
  <xacro:property name="half" value="${pi / 2}"/>

  <xacro:macro name="hinge" params="name parent child xyz rpy:='0 0 0' travel:=${2*pi}">
    <xacro:moving name="${name}_joint" parent="${parent}" child="${child}" xyz="${xyz}" rpy="${rpy}"
                  lower="${-travel}" upper="${travel}"/>
  </xacro:macro>

  <link name="base_link"/>
  <!-- The controller's frame, which is base_link turned by 180 degrees. -->
  <xacro:frame name="base" parent="base_link" rpy="0 0 ${pi}"/>
  <xacro:mesh_link name="base_link_inertia" mesh="${meshes}/base.obj" rgba="${steel}" rpy="0 0 ${pi}"/>
  <xacro:weld parent="base_link" child="base_link_inertia" rpy="0 0 ${pi}"/>

  <xacro:mesh_link name="shoulder_link" mesh="${meshes}/shoulder.obj" rgba="${blue}" rpy="0 0 ${pi}"/>
  <xacro:mesh_link name="upper_arm_link" mesh="${meshes}/upperarm.obj" rgba="${steel}" xyz="0 0 0.138" rpy="${half} 0 ${-half}"/>
  <xacro:mesh_link name="forearm_link" mesh="${meshes}/forearm.obj" rgba="${steel}" xyz="0 0 0.007" rpy="${half} 0 ${-half}"/>
  <xacro:mesh_link name="wrist_1_link" mesh="${meshes}/wrist1.obj" rgba="${blue}" xyz="0 0 -0.127" rpy="${half} 0 0"/>
  <xacro:mesh_link name="wrist_2_link" mesh="${meshes}/wrist2.obj" rgba="${blue}" xyz="0 0 -0.0997"/>
  <xacro:mesh_link name="wrist_3_link" mesh="${meshes}/wrist3.obj" rgba="${steel}" xyz="0 0 -0.0989" rpy="${half} 0 0"/>

  <xacro:hinge name="shoulder_pan" parent="base_link_inertia" child="shoulder_link" xyz="0 0 0.1625"/>
  <xacro:hinge name="shoulder_lift" parent="shoulder_link" child="upper_arm_link" xyz="0 0 0" rpy="${half} 0 0"/>
  <xacro:hinge name="elbow" parent="upper_arm_link" child="forearm_link" xyz="-0.425 0 0" travel="${pi}"/>
  <xacro:hinge name="wrist_1" parent="forearm_link" child="wrist_1_link" xyz="-0.3922 0 0.1333"/>
  <xacro:hinge name="wrist_2" parent="wrist_1_link" child="wrist_2_link" xyz="0 -0.0997 0" rpy="${half} 0 0"/>
  <xacro:hinge name="wrist_3" parent="wrist_2_link" child="wrist_3_link" xyz="0 0.0996 0" rpy="${-half} 0 0"/>
  <!-- The controller's tool pose when no TCP is set. -->
  <xacro:frame name="tool0" parent="wrist_3_link"/>
</robot>
