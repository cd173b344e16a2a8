"""What all nodes share: messages, QoS, parameters, diagnostics and the container."""
