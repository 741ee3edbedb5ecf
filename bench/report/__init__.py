"""Turns samples into the published table, plot and results.json."""
