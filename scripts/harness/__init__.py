"""What the client tests and the soaks share: a broker process, and real clients to drive it."""
