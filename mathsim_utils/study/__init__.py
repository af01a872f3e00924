"""A notebook's inputs, loaded from its parameters, and its handle on the result store."""
