"""Shows HTTP and stdio traffic to the tracker, and bridges HTTP clients to stdio servers."""
