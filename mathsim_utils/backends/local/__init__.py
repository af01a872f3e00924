"""The backend for local weights."""
