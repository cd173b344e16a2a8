# One input of the policy: every camera's edited frame, and the tool's state when they were captured.
std_msgs/Header header  # capture time of the oldest frame; the source robot's base frame
string[] cameras
sensor_msgs/Image[] images
geometry_msgs/Pose pose          # of the tool
float64 width                    # metres between the fingertips
geometry_msgs/Pose real_base     # where the real robot stands
float64 ik_error                 # metres by which the worst virtual tool misses the real one
string settings_digest           # of the edit's settings, so that a policy refuses another checkpoint's edit
