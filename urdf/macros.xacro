<?xml version="1.0"?>
<!-- A `package://` may name a Python package: the meshes come with pybullet, airo-models and robosuite. -->
<robot xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:macro name="mesh_link" params="name mesh rgba xyz:='0 0 0' rpy:='0 0 0' scale:=1">
    <link name="${name}">
      <visual>
        <origin xyz="${xyz}" rpy="${rpy}"/>
        <geometry><mesh filename="${mesh}" scale="${scale} ${scale} ${scale}"/></geometry>
        <material name="${name}"><color rgba="${rgba}"/></material>
      </visual>
    </link>
  </xacro:macro>

  <xacro:macro name="weld" params="parent child xyz:='0 0 0' rpy:='0 0 0'">
    <joint name="${child}_joint" type="fixed">
      <parent link="${parent}"/>
      <child link="${child}"/>
      <origin xyz="${xyz}" rpy="${rpy}"/>
    </joint>
  </xacro:macro>

  <xacro:macro name="frame" params="name parent xyz:='0 0 0' rpy:='0 0 0'">
    <link name="${name}"/>
    <xacro:weld parent="${parent}" child="${name}" xyz="${xyz}" rpy="${rpy}"/>
  </xacro:macro>

  <xacro:macro name="moving" params="name parent child xyz lower upper rpy:='0 0 0' axis:='0 0 1' type:=revolute
                                     follows:='' by:=1 plus:=0">
    <joint name="${name}" type="${type}">
      <parent link="${parent}"/>
      <child link="${child}"/>
      <origin xyz="${xyz}" rpy="${rpy}"/>
      <axis xyz="${axis}"/>
      <limit lower="${lower}" upper="${upper}" effort="100" velocity="2"/>
      <xacro:if value="${follows != ''}"><mimic joint="${follows}" multiplier="${by}" offset="${plus}"/></xacro:if>
    </joint>
  </xacro:macro>
</robot>
