"""Functions, mock servers and tiny models that several test modules share."""
