<?xml version="1.0"?>
<package format="3">
  <name>shadow_core</name>
  <version>0.1.0</version>
  <description>Poses, robots, IK, cameras, rigs, silhouettes, the edit and motion limits.</description>
  <maintainer email="maintainers@shadow.invalid">The Shadow maintainers</maintainer>
  <license>Apache-2.0</license>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
