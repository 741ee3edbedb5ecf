"""The front end for RocketMQ's clients."""
