<?xml version="1.0"?>
<package format="3">
  <name>shadow_bringup</name>
  <version>0.1.0</version>
  <description>The graphs, the launch files and the shadow command.</description>
  <maintainer email="maintainers@shadow.invalid">The Shadow maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>joy</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>rviz2</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>shadow_bridge</exec_depend>
  <exec_depend>shadow_camera</exec_depend>
  <exec_depend>shadow_core</exec_depend>
  <exec_depend>shadow_calibration</exec_depend>
  <exec_depend>shadow_data</exec_depend>
  <exec_depend>shadow_mask</exec_depend>
  <exec_depend>shadow_node</exec_depend>
  <exec_depend>shadow_operator</exec_depend>
  <exec_depend>shadow_panda</exec_depend>
  <exec_depend>shadow_policy</exec_depend>
  <exec_depend>shadow_sim</exec_depend>
  <exec_depend>shadow_state</exec_depend>
  <exec_depend>shadow_training</exec_depend>
  <exec_depend>shadow_ur5e</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
