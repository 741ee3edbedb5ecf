"""The background rewrite of files in queue order, and the decisions about when to do it."""
