"""The audit trail: the keyed chain, the stored events, the rows derived from them, and saved calls."""
