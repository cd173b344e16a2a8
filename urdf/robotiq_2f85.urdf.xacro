<?xml version="1.0"?>
<!-- Robotiq 2F-85 on its coupling. Each finger is a parallelogram that one joint drives. -->
<robot name="robotiq_2f85" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:include filename="macros.xacro"/>
  <xacro:property name="meshes" value="package://airo_models/grippers/robotiq_2f_85/meshes/visual"/>
  <xacro:property name="part" value="${meshes}/robotiq_arg2f_85"/>
  <xacro:property name="black" value="0.15 0.15 0.15 1"/>
  <xacro:property name="steel" value="0.75 0.77 0.82 1"/>

  <xacro:macro name="finger" params="side sign joint follows:=''">
    <xacro:property name="yaw" value="${0 if sign > 0 else pi}"/>
    <xacro:mesh_link name="${side}_outer_knuckle" mesh="${part}_outer_knuckle.obj" scale="0.001" rgba="${steel}"/>
    <xacro:mesh_link name="${side}_inner_knuckle" mesh="${part}_inner_knuckle.obj" scale="0.001" rgba="${black}"/>
    <xacro:mesh_link name="${side}_outer_finger" mesh="${part}_outer_finger.obj" scale="0.001" rgba="${black}"/>
    <xacro:mesh_link name="${side}_inner_finger" mesh="${part}_inner_finger.obj" scale="0.001" rgba="${black}"/>
    <link name="${side}_fingertip">
      <visual>
        <origin xyz="0 0.003175 0"/>
        <geometry><box size="0.022 0.00635 0.0375"/></geometry>
        <material name="${side}_pad"><color rgba="${steel}"/></material>
      </visual>
    </link>

    <xacro:moving name="${joint}" parent="robotiq_base" child="${side}_outer_knuckle" follows="${follows}"
                  xyz="0 ${sign * 0.0306011} 0.054904" rpy="0 0 ${yaw}" axis="1 0 0" lower="0" upper="0.8"/>
    <xacro:moving name="${side}_inner_knuckle_joint" parent="robotiq_base" child="${side}_inner_knuckle"
                  xyz="0 ${sign * 0.0127} 0.06142" rpy="0 0 ${yaw}" axis="1 0 0" lower="0" upper="0.8" follows="finger_joint"/>
    <xacro:weld parent="${side}_outer_knuckle" child="${side}_outer_finger" xyz="0 0.0315 -0.0041"/>
    <xacro:moving name="${side}_inner_finger_joint" parent="${side}_outer_finger" child="${side}_inner_finger"
                  xyz="0 0.0061 0.0471" axis="1 0 0" lower="-0.8" upper="0" follows="finger_joint" by="-1"/>
    <xacro:weld parent="${side}_inner_finger" child="${side}_fingertip" xyz="0 -0.0251953 0.03242"/>
  </xacro:macro>

  <xacro:mesh_link name="robotiq_coupling" mesh="${meshes}/robotiq_gripper_coupling.obj" scale="0.001" rgba="${black}" xyz="0 0 0.004"/>
  <xacro:mesh_link name="robotiq_base" mesh="${part}_base_link.obj" rgba="${black}"/>
  <xacro:weld parent="robotiq_coupling" child="robotiq_base" xyz="0 0 0.008"/>
  <!-- The middle of the pads when they hold something 4 cm wide; they advance 13.5 mm over the whole stroke. -->
  <xacro:frame name="tool" parent="robotiq_base" xyz="0 0 0.141"/>
  <xacro:finger side="left" sign="-1" joint="finger_joint"/>
  <xacro:finger side="right" sign="1" joint="right_outer_knuckle_joint" follows="finger_joint"/>
</robot>
