"""Serves a stdio server over Streamable HTTP."""
