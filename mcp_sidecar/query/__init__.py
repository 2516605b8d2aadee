"""Every report, for the commands and the console alike."""
