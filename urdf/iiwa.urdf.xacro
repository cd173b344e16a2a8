<?xml version="1.0"?>
<!-- KUKA LBR iiwa 14 R820: the data sheet's lengths (360, 420, 400 and 126 mm), axes and limits. -->
<robot name="iiwa" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:include filename="macros.xacro"/>
  <xacro:property name="meshes" value="package://pybullet_data/kuka_iiwa/meshes"/>
  <xacro:property name="orange" value="1 0.42 0.04 1"/>
  <xacro:property name="grey" value="0.6 0.6 0.62 1"/>

  <!-- Every link's frame is upright when the arm is. `lift` and `rpy` lead from it to the frame of the mesh. -->
  <xacro:macro name="segment" params="i length axis travel rgba lift:=0 rpy:='0 0 0'">
    <xacro:mesh_link name="iiwa_link_${i}" mesh="${meshes}/link_${i}.obj" rgba="${rgba}" xyz="0 0 ${lift}" rpy="${rpy}"/>
    <xacro:moving name="iiwa_joint_${i}" parent="iiwa_link_${i - 1}" child="iiwa_link_${i}" xyz="0 0 ${length}"
                  axis="${axis}" lower="${-radians(travel)}" upper="${radians(travel)}"/>
  </xacro:macro>

  <xacro:mesh_link name="iiwa_link_0" mesh="${meshes}/link_0.obj" rgba="${grey}"/>
  <xacro:segment i="1" length="0" axis="0 0 1" travel="170" rgba="${grey}" lift="0.1575"/>
  <xacro:segment i="2" length="0.36" axis="0 1 0" travel="120" rgba="${orange}" rpy="${pi / 2} 0 ${pi}"/>
  <xacro:segment i="3" length="0" axis="0 0 1" travel="170" rgba="${grey}" lift="0.2045"/>
  <xacro:segment i="4" length="0.42" axis="0 -1 0" travel="120" rgba="${orange}" rpy="${pi / 2} 0 0"/>
  <xacro:segment i="5" length="0" axis="0 0 1" travel="170" rgba="${grey}" lift="0.1845" rpy="0 0 ${pi}"/>
  <xacro:segment i="6" length="0.4" axis="0 1 0" travel="120" rgba="${orange}" rpy="${pi / 2} 0 ${pi}"/>
  <xacro:segment i="7" length="0" axis="0 0 1" travel="175" rgba="${grey}" lift="0.081"/>
  <xacro:frame name="iiwa_flange" parent="iiwa_link_7" xyz="0 0 0.126"/>
  <!-- Half a turn, so that the last joint is mid-range when the tool faces as the other arms' do. -->
  <xacro:frame name="iiwa_mount" parent="iiwa_flange" rpy="0 0 ${pi}"/>
</robot>
