"""The markers with which thinking models open and close their thinking."""

import re
from typing import Any

from mathsim_utils.core.problems import Reply

TAGS = ("think", "thinking", "thought", "thoughts", "reasoning", "scratchpad", "inner_monologue")
# Each opening marker, and what the model writes to go from its thinking to its answer.
CLOSERS = {
    **{f"<{tag}>": f"</{tag}>" for tag in TAGS},
    **{f"<seed:{tag}>": f"</seed:{tag}>" for tag in TAGS},
    **{f"[{tag.upper()}]": f"[/{tag.upper()}]" for tag in TAGS},
    "◁think▷": "◁/think▷",
    "<|think|>": "<|/think|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel|>analysis": "<|end|><|start|>assistant<|channel|>final<|message|>",
    "<|channel|>commentary": "<|end|><|start|>assistant<|channel|>final<|message|>",
    "<|channel>thought": "<channel|>",
    "Here is my thought process:": "\nHere is my response:",
    "Here's my thought process:": "\nHere's my response:",
}
# These open the thinking only at the very start of a reply.
_LEADING = {
    r"analysis(?=[A-Z])": "assistantfinal",
    r"Thinking\.\.\.\n": "\n...done thinking.",
    r"Thinking Process:\n": "</think>",
}
_CLOSER_BY_OPENER = {opener.casefold(): closer for opener, closer in CLOSERS.items()}
_OPENER = re.compile("|".join(map(re.escape, CLOSERS)), re.I)
_CLOSERS = [closer.strip() for closer in [*CLOSERS.values(), *_LEADING.values()]]
_CLOSER = re.compile("|".join(map(re.escape, _CLOSERS)) + r"|<\|channel\|> ?final", re.I)
_EMPTY_BLOCK = re.compile(rf"(?:{_OPENER.pattern})\s*(?:{_CLOSER.pattern})", re.I)
_PREFIXES = "|".join(sorted({re.escape(marker[:2].lower()) for marker in [*CLOSERS, *_CLOSERS]}))
# Any marker, with the group `opener` set for one that opens. The lookahead skips most characters.
MARKER = re.compile(
    rf"(?={_PREFIXES}|\A)(?:(?P<opener>{_OPENER.pattern}|<\|channel\|> (?:analysis|commentary)"
    rf"|\A(?-i:{'|'.join(_LEADING)}))|{_CLOSER.pattern})",
    re.I,
)


def get_missing_closer(text: str) -> str:
    """Return the marker that closes the thinking in which `text` ends, or "" if there is none."""
    if openers := list(_OPENER.finditer(text)):
        if _CLOSER.search(text, openers[-1].end()):
            return ""
        return _CLOSER_BY_OPENER[openers[-1][0].casefold()]
    for opener, closer in _LEADING.items():
        if re.match(opener, text.lstrip()) and not _CLOSER.search(text):
            return closer
    return ""


def has_thinking(reply: Reply) -> bool:
    """Return whether a reply has thinking, other than the empty block of a model told not to."""
    if reply.reasoning and reply.reasoning.strip():
        return True
    if reply.finish == "length" and not reply.text:
        return True  # the server spent max_new_tokens on thinking that it does not return
    text = _EMPTY_BLOCK.sub("", reply.text)
    return bool(get_missing_closer(text) or _CLOSER.search(text))


def is_thinking_disabled(options: dict[str, Any]) -> bool:
    """Return whether a request's options disable thinking, as `enable_thinking: false` does."""
    template_options = options.get("chat_template_kwargs") or {}
    return any("think" in name and value is False for name, value in template_options.items())


def has_thinking_markers(chat_template: str) -> bool:
    """Return whether a chat template contains any marker that opens or closes thinking."""
    return bool(_OPENER.search(chat_template) or _CLOSER.search(chat_template))
