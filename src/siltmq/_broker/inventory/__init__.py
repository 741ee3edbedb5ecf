"""What the broker holds, as an operator sees it: paged, searched and ranked, from any node."""
