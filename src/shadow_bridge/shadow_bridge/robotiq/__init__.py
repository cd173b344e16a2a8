"""The Robotiq 2F-85, through the URCap's socket or over Modbus RTU."""
