<?xml version="1.0"?>
<!-- Rethink Robotics Sawyer, with the joint and link names of its ROS driver. The head is drawn facing forward. -->
<robot name="sawyer" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:include filename="macros.xacro"/>
  <xacro:property name="meshes" value="package://robosuite/models/assets/robots/sawyer/obj_meshes"/>
  <xacro:property name="red" value="0.75 0.08 0.08 1"/>
  <xacro:property name="dark" value="0.25 0.25 0.25 1"/>
  <xacro:property name="half" value="${pi / 2}"/>

  <xacro:macro name="segment" params="i parent xyz rpy upper lower:='' rgba:=${red}">
    <xacro:mesh_link name="right_l${i}" mesh="${meshes}/l${i}.obj" rgba="${rgba}"/>
    <xacro:moving name="right_j${i}" parent="${parent}" child="right_l${i}" xyz="${xyz}" rpy="${rpy}"
                  lower="${-upper if lower == '' else lower}" upper="${upper}"/>
  </xacro:macro>

  <xacro:mesh_link name="base" mesh="${meshes}/base.obj" rgba="${dark}"/>
  <xacro:segment i="0" parent="base" xyz="0 0 0.08" rpy="0 0 0" upper="3.0503"/>
  <xacro:mesh_link name="head" mesh="${meshes}/head.obj" rgba="${dark}"/>
  <xacro:weld parent="right_l0" child="head" xyz="0 0 0.2965"/>
  <xacro:segment i="1" parent="right_l0" xyz="0.081 0.05 0.237" rpy="${-half} ${half} 0" lower="-3.8095" upper="2.2736"/>
  <xacro:segment i="2" parent="right_l1" xyz="0 -0.14 0.1425" rpy="${half} 0 0" upper="3.0426"/>
  <xacro:segment i="3" parent="right_l2" xyz="0 -0.042 0.26" rpy="${-half} 0 0" upper="3.0439"/>
  <xacro:segment i="4" parent="right_l3" xyz="0 -0.125 -0.1265" rpy="${half} 0 0" upper="2.9761"/>
  <xacro:segment i="5" parent="right_l4" xyz="0 0.031 0.275" rpy="${-half} 0 0" upper="2.9761"/>
  <!-- The last joint's zero is turned by 10 degrees. -->
  <xacro:segment i="6" parent="right_l5" xyz="0 -0.11 0.1053" rpy="${-half} ${-radians(10)} ${pi}" upper="4.7124" rgba="${dark}"/>
  <xacro:frame name="right_hand" parent="right_l6" xyz="0 0 0.024" rpy="0 0 ${half}"/>
</robot>
