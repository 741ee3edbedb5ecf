"""Decides which tenant waits for the loop, the disk and cold reads."""
