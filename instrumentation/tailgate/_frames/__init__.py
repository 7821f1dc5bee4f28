"""What a stream's frames mean, for model calls, actions and the load generator alike."""
