"""One file for each call, or small family of calls."""
