"""Problems, the files they come from, and the split."""
