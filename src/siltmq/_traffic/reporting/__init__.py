"""What a replay found: as data, in words and as a page."""
