"""One module for each phase. Its `EXPERIMENTS` declares the results that the phase's notebook stores."""
