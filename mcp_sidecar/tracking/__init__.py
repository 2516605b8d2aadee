"""From messages to events. No I/O; time comes in as an argument."""
