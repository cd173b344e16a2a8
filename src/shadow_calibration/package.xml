<?xml version="1.0"?>
<package format="3">
  <name>shadow_calibration</name>
  <version>0.1.0</version>
  <description>Hand-eye calibration, silhouette refinement and the placement check.</description>
  <maintainer email="maintainers@shadow.invalid">The Shadow maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>shadow_core</exec_depend>
  <exec_depend>shadow_data</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
