"""Quality of service, by the kind of data."""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

# Publishers are reliable, so that any subscriber matches them.
STREAM = QoSProfile(depth=5)
# Subscribers to sensors are best effort, so that they match any publisher and never hold one up.
LATEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
FEW = QoSProfile(depth=3, reliability=ReliabilityPolicy.BEST_EFFORT)  # rides out one late wake-up
RECENT = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
# Never for a motion command: a late joiner would act on it.
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
