<?xml version="1.0"?>
<package format="3">
  <name>shadow_sim</name>
  <version>0.1.0</version>
  <description>Simulated worlds, tasks and scripted experts behind the real devices' interfaces.</description>
  <maintainer email="maintainers@shadow.invalid">The Shadow maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>shadow_bridge</exec_depend>
  <exec_depend>shadow_camera</exec_depend>
  <exec_depend>shadow_core</exec_depend>
  <exec_depend>shadow_interfaces</exec_depend>
  <exec_depend>shadow_node</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
