"""The names of the files in a run's directory.

    manifest.json           the model and the split
    results/NAME-DIGEST/    one result and its tables, which never change
    results/journal.txt     the result ids, in the order in which they were stored
    replies/DIGEST.jsonl    the replies that the results' tables refer to, each stored once
    damaged/                results and reply files that failed verification

All other files are derived from these, or are executed notebooks and their figures.
"""

import re

MANIFEST_FILE = "manifest.json"
SUMMARY_FILE = "summary.json"
JOURNAL_FILE = "results/journal.txt"
RECORD_FILE = "result.json"
LOCK_FILE = ".lock"
ORDER_FILE = "order.txt"  # when a command named the run, and its index among that command's models

RESULTS_DIRECTORY = "results"
REPLIES_DIRECTORY = "replies"
DAMAGED_DIRECTORY = "damaged"
NOTEBOOKS_DIRECTORY = "notebooks"

# Directories with other names, such as a user's backups, are never written to.
RUN_NAME_PATTERN = re.compile(r"seed\d+(-limit\d+)?-[0-9a-f]{8}")
RESULT_ID_PATTERN = re.compile(r"(?P<name>\w+)(-variant)?-(?P<digest>[0-9a-f]{8})")
