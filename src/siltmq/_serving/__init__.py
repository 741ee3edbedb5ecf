"""What the listeners share: cutting requests from a socket, sending replies, and their bounds."""
