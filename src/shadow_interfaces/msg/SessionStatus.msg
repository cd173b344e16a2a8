# Where a recording or a trial stands.
uint8 IDLE=0      # ready for a start call
uint8 STARTING=1
uint8 RUNNING=2
uint8 ENDED=3     # the arm has stopped; waits for a verdict

uint8 state
uint32 episodes   # kept demonstrations, or judged trials
uint32 successes
uint32 step
string message
