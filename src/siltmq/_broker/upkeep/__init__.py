"""What no client asks for: recovery at a start, periodic work, and the offline check."""
