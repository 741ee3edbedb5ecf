class BenchError(Exception):
    """The workload can't go on, and its figures are void."""
