"""Puts the layers together into a running sidecar."""
