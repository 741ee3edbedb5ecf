"""The file that a recording writes and a replay reads."""
