"""Groups under the consumer protocol (KIP-848). Nothing here knows of the classic one."""
