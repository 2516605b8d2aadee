"""The error that users see."""


class UsageError(Exception):
    """A mistake the user can put right. The message is one line: the cause, then the remedy. Exit code 2."""
