"""HTTP, TLS, child processes and output queues. Nothing here knows of calls."""
