"""Process-wide settings that shorten start-up and exit. Only the command and its kernels import this."""

import atexit
import gc
import sys

# jsonschema would spend seconds importing this, for a string format that notebooks do not use.
sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]

# A full collection scans every object of torch and the other libraries, and frees almost nothing.
# The thresholds of the younger generations are unchanged.
gc.set_threshold(*gc.get_threshold()[:2], 1_000)
atexit.register(gc.freeze)
