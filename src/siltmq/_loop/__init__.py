"""Work on the one event loop: running it, waiting for it, and sharing the loop and its core."""
