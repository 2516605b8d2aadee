"""The one step between traffic and every output."""
