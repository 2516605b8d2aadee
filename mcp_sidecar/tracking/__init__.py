"""Turns messages into events. It does no I/O, and time comes in as an argument.

Transports use `tracker.Tracker` alone. To follow a plain call, read `tracker`, `requests`, `calls` and `replies`.
`states` has the life cycle; `rounds`, `tasks` and `waiting` are for calls that take more than one exchange.
"""
