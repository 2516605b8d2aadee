"""Shipping sealed records from the local store to a hub."""
