"""Short trial requests, which show the fields that a server accepts and how its model behaves."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mathsim_utils.backends.server import fingerprint, sampling
from mathsim_utils.backends.server.client import Client
from mathsim_utils.backends.server.connection import ServerError, wrap_schema_errors

_FIELD_REJECTION_STATUSES = (
    400,
    403,
    422,
    500,
)  # OpenAI answers `logprobs` with 403 on some models
_BUDGET_FIELDS = ("max_tokens", "max_completion_tokens")
_TOP_LOGPROBS_LIMITS = (20, 5)  # the common upper bounds of `top_logprobs`


def _drop_fields(options: dict[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Return `options` without `names`, and without the fields that are set to None."""
    return {key: value for key, value in options.items() if value is not None and key not in names}


@dataclass
class Prober:
    """Probes of a served model at one point in time. Each observation is requested once."""

    client: Client
    concurrency: int
    options: dict[str, Any]  # fields of `--request`, which may select a provider or an adapter
    is_routed: bool = field(default=False, init=False)  # a response named an upstream provider
    _observations: dict[tuple[str, int], fingerprint.Observation] = field(
        default_factory=dict, init=False
    )

    def _probe(
        self, fields: dict[str, Any], text: str = fingerprint.PROBE_TEXTS[0]
    ) -> dict[str, Any]:
        messages = [{"role": "user", "content": text}]
        with wrap_schema_errors():
            completion = self.client.create_completion(fields | {"messages": messages})
            summary = fingerprint.summarize_completion(completion)
        if completion.get("provider"):  # as OpenRouter does
            self.is_routed = True
        if "text" in summary:  # it is stored, and the server may have ignored the budget
            return {"text": self.client.connection.redact_key(summary["text"])[:200]}
        return summary

    def _is_accepted(self, fields: dict[str, Any]) -> bool:
        try:
            self._probe(fields)
        except ServerError as error:
            if error.status not in _FIELD_REJECTION_STATUSES:
                raise
            return False
        return True

    @cached_property
    def _negotiation(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The options and budget of a probe, and the other fields that are accepted beside them."""
        neutral_fields = sampling.NEUTRAL_FIELDS[self.client.server_info.engine]
        candidates = fingerprint.PROBE_FIELDS | neutral_fields
        overridden = (*_BUDGET_FIELDS, *candidates)
        options = _drop_fields(self.options, overridden)
        if self._is_accepted(options | candidates | {"max_tokens": 1}):
            return options | {"max_tokens": fingerprint.PROBE_TOKENS}, candidates
        budgets = [{name: fingerprint.PROBE_TOKENS} for name in _BUDGET_FIELDS]
        # An option such as a reasoning budget may be valid only beside a large `max_tokens`.
        bases = [options | budget for budget in budgets] + (budgets if options else [])
        base = next(filter(self._is_accepted, bases), None)
        if base is None:
            base = _drop_fields(self.client.options, ())
            self._probe(base)  # if this is rejected too, its error gives the reason
        return base, sampling.select_accepted_fields(
            candidates, lambda fields: self._is_accepted(base | fields)
        )

    @property
    def accepted_fields(self) -> dict[str, Any]:
        """The neutral sampling fields and log-probability fields that the server accepts."""
        return self._negotiation[1]

    def negotiate_top_logprobs(self) -> int:
        """Return the largest accepted value of `top_logprobs`, or 0 if the field is rejected."""
        base, accepted = self._negotiation
        if not {"logprobs", "top_logprobs"} <= accepted.keys():
            return 0
        for count in _TOP_LOGPROBS_LIMITS:
            if self._is_accepted(base | accepted | {"top_logprobs": count}):
                return count
        return int(accepted["top_logprobs"])

    def _request_observation(self, kind: str, thread_count: int) -> fingerprint.Observation:
        if kind == "embedding":
            with wrap_schema_errors():
                vectors = self.client.embed(fingerprint.PROBE_TEXTS)
            return [fingerprint.summarize_vector(vector) for vector in vectors]
        base, accepted = self._negotiation
        with ThreadPoolExecutor(thread_count) as pool:
            texts = fingerprint.PROBE_TEXTS
            return list(pool.map(lambda text: self._probe(base | accepted, text), texts))

    def get_observation(self, kind: str, repeat_index: int) -> fingerprint.Observation:
        """Return the summaries of the "reply" or "embedding" to each probe text, in one repeat."""
        if (kind, repeat_index) not in self._observations:
            # A server's noise depends on its batching, so the repeats alternate their concurrency.
            thread_count = 1 if repeat_index % 2 else self.concurrency
            self._observations[kind, repeat_index] = self._request_observation(kind, thread_count)
        return self._observations[kind, repeat_index]
