"""The cache pool, and the reads that fill it."""
