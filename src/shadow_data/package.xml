<?xml version="1.0"?>
<package format="3">
  <name>shadow_data</name>
  <version>0.1.0</version>
  <description>Bags, datasets, photo sets and results: reading, writing and converting.</description>
  <maintainer email="maintainers@shadow.invalid">The Shadow maintainers</maintainer>
  <license>Apache-2.0</license>

  <exec_depend>shadow_core</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
