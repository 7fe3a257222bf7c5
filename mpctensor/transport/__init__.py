"""gRPC with mutual TLS: certificates, the cluster file, and byte streams over calls."""
