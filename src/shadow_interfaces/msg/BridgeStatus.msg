# Whether the bridge accepts motion, and if not, why.
uint8 IDLE=0     # waits for a start call
uint8 STARTED=1  # accepts goals
uint8 FAULT=2    # waits for a reset call

std_msgs/Header header
uint8 state
string cause  # what last stopped the arm
