"""The way of a message between a front end and storage: in, and out again."""
