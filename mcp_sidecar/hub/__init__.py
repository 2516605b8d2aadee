"""One history for a fleet of sidecars."""
