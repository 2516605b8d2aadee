"""What an event adds to which figure. No I/O."""
