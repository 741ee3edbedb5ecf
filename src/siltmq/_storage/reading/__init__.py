"""From a reader's offsets to verified batches: gathering finds them, and loading reads them."""
