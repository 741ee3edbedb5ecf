"""RocketMQ's classic protocol."""
