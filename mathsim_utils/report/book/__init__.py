"""The pages of a user's book."""
