<?xml version="1.0"?>
<!-- The 2F-85 as robosuite has it, with its joint names. It has no coupling, and its fingers are no parallelograms:
     they hang on springs. The lines that they follow here are fitted to its open and its grasping postures. -->
<robot name="robotiq_2f85" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:include filename="macros.xacro"/>
  <xacro:property name="meshes" value="package://robosuite/models/assets/grippers/meshes/robotiq_85_gripper"/>
  <xacro:property name="black" value="0.1 0.1 0.1 1"/>

  <xacro:macro name="part" params="side name">
    <xacro:mesh_link name="${side}_${name}" mesh="${meshes}/robotiq_arg2f_85_${name}_vis.stl" scale="0.001" rgba="${black}"/>
  </xacro:macro>

  <xacro:macro name="finger" params="side sign joint follows:=''">
    <xacro:property name="yaw" value="${0 if sign > 0 else pi}"/>
    <xacro:part side="${side}" name="outer_knuckle"/>
    <xacro:part side="${side}" name="inner_knuckle"/>
    <xacro:part side="${side}" name="outer_finger"/>
    <xacro:part side="${side}" name="inner_finger"/>
    <link name="${side}_fingertip">
      <visual>
        <origin xyz="0 0.003175 0"/>
        <geometry><box size="0.022 0.00635 0.0375"/></geometry>
      </visual>
    </link>

    <xacro:moving name="${joint}" parent="robotiq_base" child="${side}_outer_knuckle" follows="${follows}"
                  xyz="0 ${sign * 0.0306011} 0.054904" rpy="0 0 ${yaw}" axis="1 0 0" lower="-0.027" upper="0.8"/>
    <xacro:moving name="${side}_inner_knuckle_joint" parent="robotiq_base" child="${side}_inner_knuckle"
                  xyz="0 ${sign * 0.0127} 0.06142" rpy="0 0 ${yaw}" axis="1 0 0" lower="-1" upper="1"
                  follows="finger_joint" by="1.0" plus="-0.2"/>
    <xacro:weld parent="${side}_outer_knuckle" child="${side}_outer_finger" xyz="0 0.0315 -0.0041"/>
    <xacro:moving name="${side}_inner_finger_joint" parent="${side}_outer_finger" child="${side}_inner_finger"
                  xyz="0 0.0061 0.0471" axis="1 0 0" lower="-1" upper="1" follows="finger_joint" by="-0.5" plus="-0.205"/>
    <xacro:weld parent="${side}_inner_finger" child="${side}_fingertip" xyz="0 -0.0251953 0.03242"/>
  </xacro:macro>

  <xacro:mesh_link name="robotiq_base" mesh="${meshes}/robotiq_arg2f_base_link.stl" rgba="${black}"/>
  <xacro:frame name="tool" parent="robotiq_base" xyz="0 0 0.137"/>
  <xacro:finger side="left" sign="-1" joint="finger_joint"/>
  <xacro:finger side="right" sign="1" joint="right_outer_knuckle_joint" follows="finger_joint"/>
</robot>
