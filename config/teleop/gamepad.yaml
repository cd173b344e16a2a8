# Any gamepad, through `ros2 run joy game_controller_node`, which numbers all models alike.
# Each direction is the sum of some axes and buttons, written as index: gain.
dead_man: 9  # left shoulder
clutch: 10  # right shoulder
close: 0  # A, or cross
open: 1  # B, or circle
x: {axes: {1: 1}}  # left stick
y: {axes: {0: 1}}
z: {axes: {3: 1}}  # right stick
yaw: {axes: {2: 1}}
pitch: {buttons: {11: 1, 12: -1}}  # direction pad
roll: {buttons: {14: 1, 13: -1}}
