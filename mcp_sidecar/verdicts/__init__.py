"""From a reply to an outcome and an error group. No I/O."""
