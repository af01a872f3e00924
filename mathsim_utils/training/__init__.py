"""Fine-tuning of a solver or a retriever, and the record of its training data."""
