"""Wiring: one running broker with its listeners."""
