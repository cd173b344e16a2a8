# A tool pose and a gripper width, in the real robot's base frame.
std_msgs/Header header
geometry_msgs/Pose pose
float64 width  # metres between the fingertips
bool blocking  # one step of a blocking sequence, as opposed to a sample of a stream
string client  # who sent it
