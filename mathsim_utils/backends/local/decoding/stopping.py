"""The criteria that end a reply."""

from collections.abc import Callable
from dataclasses import dataclass

Tokens = list[int]
FinishedReply = tuple[Tokens, str]  # the reply's tokens and its finish reason

# A reply loops if it ends in three copies of one sequence. They must also span many tokens, so that
# a product such as "1/2 * 1/2 * 1/2" is not classified as a loop.
LOOP_REPEATS = 3
LOOP_TOKENS = 96
LOOP_CHECK_INTERVAL = 4


def is_looping(tokens: Tokens) -> bool:
    """Return whether `tokens` ends in an exact loop."""
    for period in range(1, len(tokens) // LOOP_REPEATS + 1):
        span = max(LOOP_REPEATS * period, LOOP_TOKENS)
        if (
            span <= len(tokens)
            and tokens[-1] == tokens[-1 - period]
            and tokens[-span:-period] == tokens[period - span :]
        ):
            return True
    return False


@dataclass(frozen=True)
class Stopping:
    """The end tokens, length limits and loop detection that apply to every prompt of a call."""

    end_tokens: frozenset[int]
    max_new_tokens: int
    context_length: int = 10**9
    stop_loops: bool = False
    is_complete: Callable[[Tokens], bool] | None = None

    def get_reply_limit(self, prompt: Tokens) -> int:
        """Return the maximum number of tokens in the reply to `prompt`."""
        return min(self.max_new_tokens, self.context_length - len(prompt))

    def get_finish_reason(self, prompt: Tokens, reply: Tokens) -> str | None:
        """Return "stop", "loop" or "length" if the non-empty `reply` has ended, and else None."""
        if reply[-1] in self.end_tokens or (self.is_complete and self.is_complete(reply)):
            return "stop"
        if self.stop_loops and len(reply) % LOOP_CHECK_INTERVAL == 0 and is_looping(reply):
            return "loop"
        return "length" if len(reply) >= self.get_reply_limit(prompt) else None
