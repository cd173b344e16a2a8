# What `pip install .` adds to the Python packages: the generated interfaces and shadow_bringup's share folder.
cmake_minimum_required(VERSION 3.21)
project(shadow_wheel)

# pip's isolated build environment is an ament prefix, but nothing says so.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python3_EXECUTABLE} -c "import ament_package, pathlib; print(pathlib.Path(ament_package.__file__).parents[4])"
  OUTPUT_VARIABLE ros_prefix OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
set(ENV{AMENT_PREFIX_PATH} ${ros_prefix})
list(PREPEND CMAKE_PREFIX_PATH ${ros_prefix})

set(root ${CMAKE_CURRENT_SOURCE_DIR}/..)
add_subdirectory(${root}/src/shadow_interfaces shadow_interfaces)
install(DIRECTORY ${root}/launch ${root}/config ${root}/urdf DESTINATION share/shadow_bringup PATTERN __pycache__ EXCLUDE)
install(FILES ${root}/src/shadow_bringup/package.xml DESTINATION share/shadow_bringup)
install(FILES ${root}/src/shadow_bringup/resource/shadow_bringup DESTINATION share/ament_index/resource_index/packages)
