"""Whether a model uses the operator that a probe reads from its hidden states."""
