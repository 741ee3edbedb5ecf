"""The queue index: a memory table plus sorted runs on disk, all of it disposable."""
