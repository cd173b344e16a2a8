<?xml version="1.0"?>
<package format="3">
  <name>shadow_training</name>
  <version>0.1.0</version>
  <description>Training, evaluation in simulation and reports.</description>
  <maintainer email="maintainers@shadow.invalid">The Shadow maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>shadow_bridge</exec_depend>
  <exec_depend>shadow_core</exec_depend>
  <exec_depend>shadow_calibration</exec_depend>
  <exec_depend>shadow_data</exec_depend>
  <exec_depend>shadow_policy</exec_depend>
  <exec_depend>shadow_sim</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
