"""The result store: the identity and integrity of runs, their migration, and publishing."""
