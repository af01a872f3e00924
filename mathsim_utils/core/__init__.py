"""What every layer needs: errors, progress, the cache, intervals, problems and parameters."""

from mathsim_utils.core.progress import configure_logging

configure_logging()
