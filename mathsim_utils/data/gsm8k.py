"""The download of GSM8K's test and training problems."""

import hashlib
import logging
import urllib.request
from http.client import HTTPException
from pathlib import Path

from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError, get_first_line
from mathsim_utils.core.files import write_atomically

logger = logging.getLogger(__name__)

COMMIT = "3101c7d5072418e28b9008a6636bde82a006892c"
URL = f"https://raw.githubusercontent.com/openai/grade-school-math/{COMMIT}/grade_school_math/data"
COLUMNS = "text=question,equation=answer"
MAX_BYTES = 10 * 2**20

# Each dataset's file in that directory, and its SHA-256.
FILES = {
    "gsm8k": ("test.jsonl", "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14"),
    "gsm8k-train": (
        "train.jsonl",
        "17f347dc51477c50d4efb83959dbb7c56297aba886e5544ee2aaed3024813465",
    ),
}


def fetch_gsm8k(dataset: str) -> Path:
    """Return the cached file of "gsm8k" or "gsm8k-train", downloading and verifying it if needed."""
    name, expected_digest = FILES[dataset]
    target, url = (
        cache.get_cache_directory() / f"{dataset}-{expected_digest[:12]}.jsonl",
        f"{URL}/{name}",
    )
    if target.exists() and hashlib.sha256(target.read_bytes()).hexdigest() == expected_digest:
        return target
    logger.info(f"Downloading GSM8K (Cobbe et al., 2021; MIT licence) from {url}")
    advice = f"get {name} yourself and pass it with --dataset PATH"
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content = response.read(MAX_BYTES)
    except (OSError, HTTPException) as error:
        raise MathsimError(f"cannot download GSM8K ({get_first_line(error)}); {advice}") from error
    if hashlib.sha256(content).hexdigest() != expected_digest:
        raise MathsimError(f"the download is not the GSM8K file that we pinned; {advice}")
    write_atomically(target, content)
    return target
