"""RealSense and UVC capture."""
