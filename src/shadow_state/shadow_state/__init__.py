"""Robot descriptions and TF for the real robot, the virtual ones and the cameras."""
