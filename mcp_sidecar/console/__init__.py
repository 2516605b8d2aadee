"""The read-only web console and its query API."""
