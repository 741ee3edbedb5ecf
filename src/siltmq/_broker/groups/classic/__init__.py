"""Groups under the classic protocol. Nothing here knows of the consumer protocol."""
