"""gRPC: messages to arrays and back, status codes and metrics."""
