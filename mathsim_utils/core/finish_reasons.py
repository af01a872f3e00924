"""Finish reasons, under the names that servers and files give them."""

import re

_SPELLINGS = {
    "stop": "stop eos eos_token stop_token stop_sequence end_turn complete completed finished",
    "length": "length max_length model_length max_tokens max_new_tokens max_output_tokens limit "
    "model_context_window_exceeded",
    "loop": "loop repetition",
    "failed": "failed error abort aborted cancelled content_filter tool_calls function_call "
    "tool_use refusal safety recitation blocklist prohibited_content spii other "
    "malformed_function_call",
}
_FINISH_BY_NAME = {name: finish for finish, names in _SPELLINGS.items() for name in names.split()}


def parse_finish_reason(name: str) -> str | None:
    """Return "stop", "length", "loop" or "failed", or None for an unknown name."""
    return _FINISH_BY_NAME.get(re.sub(r"[\s_-]+", "_", name.strip().casefold()))
