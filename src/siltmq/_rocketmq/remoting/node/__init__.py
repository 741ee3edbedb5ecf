"""What all classic connections of one node share."""
