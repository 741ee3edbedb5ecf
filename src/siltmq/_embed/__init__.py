"""A broker inside a Python program or a test."""
