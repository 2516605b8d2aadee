"""Adds the sidecar to Kubernetes manifests, and takes it out again.

The manifests are changed as plain data. `yaml_edit` then writes only the differences back into the text.
"""
