"""gRPC over HTTP/2 and TLS, in bounded memory. It knows nothing of RocketMQ."""
