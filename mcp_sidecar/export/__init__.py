"""Where redacted events go. No sink may block or fail a call."""
