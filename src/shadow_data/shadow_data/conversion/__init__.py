"""From one bag's messages to the steps of its episodes."""
