"""What the commands that ask a running broker share."""
