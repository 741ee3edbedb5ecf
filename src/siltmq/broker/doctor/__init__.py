"""Names the causes of slowness. Nodes gather evidence, and the pure rules of `rules/` judge it."""
