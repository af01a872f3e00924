"""The declaration of each experiment, which notebooks, the result store and publishing all read."""
