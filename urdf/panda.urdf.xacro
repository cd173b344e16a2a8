<?xml version="1.0"?>
<!-- Franka Emika Panda: the maker's modified DH parameters and joint limits. -->
<robot name="panda" xmlns:xacro="http://www.ros.org/wiki/xacro">
  <xacro:include filename="macros.xacro"/>
  <xacro:property name="meshes" value="package://pybullet_data/franka_panda/meshes"/>
  <xacro:property name="white" value="0.95 0.95 0.95 1"/>

  <xacro:macro name="segment" params="i a d alpha lower upper mesh:=visual">
    <xacro:mesh_link name="panda_link${i}" mesh="${meshes}/${mesh}/link${i}.obj" rgba="${white}"/>
    <xacro:moving name="panda_joint${i}" parent="panda_link${i - 1}" child="panda_link${i}"
                  xyz="${a} ${-d * sin(alpha)} ${d * cos(alpha)}" rpy="${alpha} 0 0" lower="${lower}" upper="${upper}"/>
  </xacro:macro>

  <!-- pybullet has no visual mesh for links 0 and 7. -->
  <xacro:mesh_link name="panda_link0" mesh="${meshes}/collision/link0.obj" rgba="${white}"/>
  <xacro:segment i="1" a="0" d="0.333" alpha="0" lower="-2.8973" upper="2.8973"/>
  <xacro:segment i="2" a="0" d="0" alpha="${-pi / 2}" lower="-1.7628" upper="1.7628"/>
  <xacro:segment i="3" a="0" d="0.316" alpha="${pi / 2}" lower="-2.8973" upper="2.8973"/>
  <xacro:segment i="4" a="0.0825" d="0" alpha="${pi / 2}" lower="-3.0718" upper="-0.0698"/>
  <xacro:segment i="5" a="-0.0825" d="0.384" alpha="${-pi / 2}" lower="-2.8973" upper="2.8973"/>
  <xacro:segment i="6" a="0" d="0" alpha="${pi / 2}" lower="-0.0175" upper="3.7525"/>
  <xacro:segment i="7" a="0.088" d="0" alpha="${pi / 2}" lower="-2.8973" upper="2.8973" mesh="collision"/>
  <xacro:frame name="panda_link8" parent="panda_link7" xyz="0 0 0.107"/>
  <!-- The flange's locating pin stands at 45 degrees, so grippers mount turned by that much. -->
  <xacro:frame name="panda_mount" parent="panda_link8" rpy="0 0 ${-pi / 4}"/>
</robot>
