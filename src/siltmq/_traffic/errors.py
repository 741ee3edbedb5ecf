"""The error of recording and replaying."""


class TrafficError(Exception):
    """The work cannot begin or go on. The message is one line, written for the user."""
