<?xml version="1.0"?>
<package format="3">
  <name>shadow_state</name>
  <version>0.1.0</version>
  <description>Robot descriptions and TF for the real robot, the virtual ones and the cameras.</description>
  <maintainer email="maintainers@shadow.invalid">The Shadow maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>shadow_core</exec_depend>
  <exec_depend>shadow_node</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_ros_py</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
