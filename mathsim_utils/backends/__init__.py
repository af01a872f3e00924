"""The backends, which produce replies and embeddings."""
