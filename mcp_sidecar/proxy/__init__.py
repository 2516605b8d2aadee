"""Bytes and I/O: HTTP and stdio."""
