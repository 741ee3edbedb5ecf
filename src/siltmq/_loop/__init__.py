"""Sharing the one event loop: among long pieces of work, and with the threads beside it."""
