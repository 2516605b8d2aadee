"""The audit trail: the keyed chain, the store, and the questions that are asked of them."""
