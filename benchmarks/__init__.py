"""What the sidecar costs, beside its peers. README.md has the method."""
