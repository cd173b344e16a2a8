# A tracked hand, such as a VR controller: its PoseStamped on teleop/pose, and its buttons on joy.
tracked: true
scale: 1.0  # of the hand's travel
dead_man: 0
clutch: 1
close: 2
open: 2
