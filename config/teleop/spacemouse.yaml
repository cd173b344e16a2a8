# A two-button SpaceMouse, through `ros2 run spacenav spacenav_node --ros-args -r spacenav/joy:=joy`.
dead_man: 0  # left button
close: 1  # right button; one button for both toggles the gripper
open: 1
x: {axes: {0: 1}}
y: {axes: {1: 1}}
z: {axes: {2: 1}}
roll: {axes: {3: 1}}
pitch: {axes: {4: 1}}
yaw: {axes: {5: 1}}
