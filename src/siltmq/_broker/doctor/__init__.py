"""Names the causes of slowness: `gathering/` collects evidence, and `rules/` judges it."""
