"""The backend for an OpenAI-compatible server."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from mathsim_utils.backends.base import Backend, Request, TextEmbedding
from mathsim_utils.backends.server import completions
from mathsim_utils.backends.server.client import Client
from mathsim_utils.backends.server.connection import (
    CHAT_KEY_VARIABLE,
    Connection,
    RequestRejectedError,
    ServerError,
    wrap_schema_errors,
)
from mathsim_utils.backends.server.fingerprint import PROBE_TEXTS
from mathsim_utils.backends.server.model_detection import ModelDetector
from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.core.problems import Reply, Text
from mathsim_utils.core.progress import create_progress_bar

logger = logging.getLogger(__name__)

TEXTS_PER_REQUEST = 16
MAX_REJECTED_TEXTS = 100  # beyond this, the cause is the server and not the texts
MAX_CONSECUTIVE_FAILURES = 8  # after which a trivial prompt tests whether any request can succeed
LONG_PROMPT_CHARACTERS = 4000  # such a prompt may exceed a server's default context
LONG_TEXT_CHARACTERS = 500  # such a text may exceed an embedding model's context
MAX_BATCH_EFFECT = 0.1  # as a fraction of a vector's norm; rounding errors are far smaller
VERIFY_INTERVAL_SECONDS = 60  # between two checks that the served model is unchanged

Result = TypeVar("Result")


@dataclass(frozen=True)
class ServerBackend(Backend):
    """Replies and embeddings of the model that is served at `url` under the name `model`."""

    url: str
    model: str
    concurrency: int = 8
    timeout: float = 600  # seconds
    key_variables: tuple[str, ...] = (CHAT_KEY_VARIABLE,)
    thinking_max_new_tokens: int | None = None
    prefixes: tuple[tuple[str, str], ...] = ()
    options: dict[str, Any] = field(default_factory=dict, hash=False)  # the fields of `--request`
    # By kind, the model's identity, and the error that prevented its detection.
    _identities: dict[str, dict[str, Any]] = field(default_factory=dict, init=False, compare=False)
    _errors: dict[str, str] = field(default_factory=dict, init=False, compare=False)

    @cached_property
    def _client(self) -> Client:
        connection = Connection(self.url, self.key_variables, self.timeout)
        return Client(connection, self.model, self.options)

    @cached_property
    def _detector(self) -> ModelDetector:
        return ModelDetector(self._client, self.concurrency)

    def _identify(self, kind: str) -> dict[str, Any]:
        """Detect the served model. With the server down, assume the last one, to open its cache."""
        try:
            return self._detector.identify(kind)
        except ServerError as error:
            if last_identity := self._detector.get_last_identity(kind):
                logger.warning(
                    f"{self.url} is unavailable ({error}); "
                    f"assuming that {self.model} is the model it last served."
                )
                return last_identity
            self._errors[kind] = str(error)
            return self._client.address | {"behaviour": None}

    def get_identity(self, kind: str) -> dict[str, Any]:
        """Return the served model's identity, which is detected on first use."""
        if kind not in self._identities:
            self._identities[kind] = self._identify(kind)
        return self._identities[kind]

    @property
    def identity(self) -> dict[str, Any]:
        """The identity for replies, with the token budget for a thinking model."""
        if not self.thinking_max_new_tokens:
            return self.get_identity("reply")
        return self.get_identity("reply") | {"thinking_budget": self.thinking_max_new_tokens}

    def matches_identity(self, identity: dict[str, Any]) -> bool | None:
        """Return whether `identity` is that of the served model, or None if that is unknown."""
        return self._detector.matches_identity(identity)

    @cached_property
    def _top_logprobs_limit(self) -> int:
        identity = self.get_identity("reply")
        try:
            return self._detector.get_top_logprobs_limit(identity)
        except (
            ServerError
        ):  # only cached replies can be used, and their fingerprint shows their form
            observed = (identity["behaviour"] or {}).get("reply", {}).get("observed", [])
            return 20 if any("margins" in summary for summary in observed) else 0

    @property
    def supports_logprobs(self) -> bool:
        """Whether the server accepts the fields `logprobs` and `top_logprobs` for this model."""
        return self._top_logprobs_limit > 0

    def _needs_verification(self, kind: str) -> bool:
        """Return whether results must wait for a check that the model is unchanged.

        A failed check discards them, so the replies of a hosted API, which are paid for, never wait.
        """
        try:
            is_hosted = (
                self.url.lower().startswith("https:") and not self._client.server_info.engine
            )
            return not is_hosted and not self._detector.is_identified_by_name(kind)
        except ServerError:  # the server was down, and may come back with another model
            return True

    def _map_concurrently(
        self, kind: str, count: int, send: Callable[[int], Result]
    ) -> Iterator[tuple[int, Result]]:
        """Yield `(index, send(index))` for each index below `count`, in order of completion.

        After a `ServerError` no further request starts, but those in flight are still yielded.
        """
        identity = self.get_identity(kind)
        if kind in self._errors:
            raise MathsimError(f"{self.url} failed before the first request ({self._errors[kind]})")
        errors: list[str] = []
        stop_event = threading.Event()

        def try_send(index: int) -> list[tuple[int, Result]]:
            if not stop_event.is_set():
                try:
                    with wrap_schema_errors():
                        return [(index, send(index))]
                except ServerError as error:
                    errors.append(str(error))
                    stop_event.set()
            return []

        needs_verification = self._needs_verification(kind)
        pool, saved_count = ThreadPoolExecutor(self.concurrency), 0
        pending: list[tuple[int, Result]] = []
        try:
            futures = [pool.submit(try_send, index) for index in range(count)]
            verified_time = time.monotonic()
            for completed_count, future in enumerate(as_completed(futures), 1):
                pending += future.result()
                if needs_verification and pending:
                    is_due = time.monotonic() - verified_time >= VERIFY_INTERVAL_SECONDS
                    if not is_due and completed_count < count:
                        continue
                    if self._detector.without_observations().matches_identity(identity) is False:
                        errors = [f"the model behind {self.model!r} changed during the run"]
                        break
                    verified_time = time.monotonic()
                yield from pending
                saved_count += len(pending)
                pending = []
        finally:
            stop_event.set()
            pool.shutdown(wait=False, cancel_futures=True)
        if errors:
            raise MathsimError(
                f"{self.url} failed after {saved_count} of {count} requests "
                f"({errors[0]}); those are saved, and a rerun does the rest"
            )

    def _run_check(self, kind: str, check: Callable[[], None]) -> None:
        """Run a check of the server, and report its failure as that of any request."""
        list(self._map_concurrently(kind, 1, lambda _: check()))

    def _build_fields(self, request: Request) -> dict[str, Any]:
        neutral_fields = self.get_identity("reply")["sampling"]["sent"]
        top_logprobs = self._top_logprobs_limit if request.choices else 0
        return completions.build_fields(request, neutral_fields, top_logprobs)

    def _create_completion(self, request: Request) -> Any:
        return self._client.create_completion(self._build_fields(request))

    def _check_reads_whole_prompt(self, request: Request) -> None:
        """Raise if prepending words to the chat does not raise the server's `prompt_tokens`."""
        padded = [dict(message) for message in request.messages]
        first_turn = next(message for message in padded if message["role"] == "user")
        first_turn["content"] = f"Here is a first problem for you. {first_turn['content']}"
        one_token = request.with_max_new_tokens(1)
        with suppress(RequestRejectedError):  # a rejection is reported for each problem
            original_count, padded_count = (
                completions.get_token_count(self._create_completion(probe), "prompt_tokens")
                for probe in (one_token, replace(one_token, messages=padded))
            )
            if original_count and original_count == padded_count:
                raise ServerError(
                    f"{completions.TRUNCATED_PROMPT_MESSAGE}: it read only {original_count} tokens"
                )

    def _request_reply(self, request: Request) -> Reply:
        """Return the reply to one request, or raise `RequestRejectedError`."""
        completion = self._create_completion(request)
        reply = completions.parse_reply(completion)
        context_length = self._client.server_info.context_length
        completions.check_request_applied(request, completion, reply, context_length)
        reply = completions.add_log_probabilities(reply, completion, request)
        if request.prefill:
            reply = completions.extract_continuation(reply, request.prefill)
        redact = self._client.connection.redact_key
        reasoning = reply.reasoning and redact(reply.reasoning)
        return replace(reply, text=redact(reply.text), reasoning=reasoning)

    def _describe_rejection(self, error: ServerError, request: Request) -> str:
        field_names = self._build_fields(request).keys() - {"messages"}
        if any(name in str(error) for name in field_names):
            return f"{error}; --request changes or removes a field"
        return str(error)

    def _check_trivial_prompt(self, request: Request) -> None:
        """Raise if the fields of `request` also fail with a trivial prompt."""
        request = replace(request, messages=[{"role": "user", "content": "Hello"}], prefill="")
        try:
            reply = completions.parse_reply(self._create_completion(request))
        except RequestRejectedError as error:
            raise ServerError(self._describe_rejection(error, request)) from error
        if reply.finish == "failed":
            raise ServerError(reply.text)

    def generate_replies(self, requests: Sequence[Request]) -> Iterator[tuple[int, Reply]]:
        """Yield each request's index and reply. A failure of one prompt gives a "failed" reply."""
        failed_indices: list[int] = []  # since the last success

        def send(index: int) -> Reply:
            request = trial = requests[index]
            try:
                reply = self._request_reply(request)
            except RequestRejectedError as error:
                reply = Reply(self._describe_rejection(error, request), "failed")
                trial = request.with_max_new_tokens(1)  # the budget may exceed the context
            if reply.finish != "failed":
                failed_indices.clear()
            else:
                failed_indices.append(index)
                if len(failed_indices) >= MAX_CONSECUTIVE_FAILURES:
                    failed_indices.clear()
                    self._check_trivial_prompt(trial)
            progress_bar.update()
            return reply

        # A prompt seldom has more tokens than characters.
        lengths = [_count_characters(request) + request.max_new_tokens for request in requests]
        self._client.reserve_context(max(lengths, default=0))
        longest = max(requests, key=_count_characters, default=None)
        if longest and _count_characters(longest) >= LONG_PROMPT_CHARACTERS:
            self._run_check("reply", lambda: self._check_reads_whole_prompt(longest))
        with create_progress_bar("Solving", len(requests)) as progress_bar:
            yield from self._map_concurrently("reply", len(requests), send)

    def _check_reads_whole_text(self, text: str) -> None:
        """Raise if appending words to `text` does not change its vector."""
        with suppress(RequestRejectedError):  # a rejection is reported for each text
            original, extended = self._client.embed([text, f"{text} Now for another question."])
            if np.allclose(original, extended, rtol=0, atol=1e-5 * np.abs(original).max()):
                raise ServerError(
                    f"the server embeds only the start of {_get_label(text)}; "
                    "raise its limit or shorten the text"
                )

    def _check_batch_invariance(self) -> None:
        """Raise if batching changes a vector, as in llama-server with one KV cache for each slot."""
        [single] = self._client.embed(PROBE_TEXTS[1:2])
        batched = self._client.embed(PROBE_TEXTS)[1]
        if np.linalg.norm(batched - single) > MAX_BATCH_EFFECT * np.linalg.norm(single):
            raise ServerError(
                "a text's vector depends on the other texts in its batch; start llama-server with "
                "--kv-unified, or without -np"
            )

    def embed_texts(self, texts: Sequence[str]) -> Iterator[tuple[int, TextEmbedding]]:
        """Yield each text's index and vector, and then raise if the server rejected any text."""
        rejections: dict[str, str] = {}  # from a text's label to the error message

        def embed_batch(batch: Sequence[str]) -> list[np.ndarray | None]:
            """Embed `batch`, and bisect it after a rejection to isolate the rejected texts."""
            try:
                return list(self._client.embed(batch))
            except RequestRejectedError as error:
                if len(rejections) >= MAX_REJECTED_TEXTS:
                    raise
                if middle := len(batch) // 2:
                    return embed_batch(batch[:middle]) + embed_batch(batch[middle:])
                [text] = batch
                rejections[_get_label(text)] = str(error)
                return [None]

        def check_server() -> None:
            if self._client.server_info.engine == "llamacpp":
                self._check_batch_invariance()
            if len(longest := max(texts, key=len, default="")) >= LONG_TEXT_CHARACTERS:
                self._check_reads_whole_text(longest)

        self._run_check("embedding", check_server)
        starts = range(0, len(texts), TEXTS_PER_REQUEST)
        batches = [texts[start : start + TEXTS_PER_REQUEST] for start in starts]
        for batch_index, vectors in self._map_concurrently(
            "embedding", len(batches), lambda index: embed_batch(batches[index])
        ):
            for index, vector in enumerate(vectors, starts[batch_index]):
                if vector is not None:
                    yield index, TextEmbedding({"given": vector[None]})
        if rejections:
            raise MathsimError(
                f"{self.url} refuses to embed {format_truncated_list(sorted(rejections))} "
                f"({min(rejections.values())}); the other vectors are saved, so raise the "
                "server's limit or shorten the text, and rerun"
            )


def _get_label(text: str) -> str:
    return text.id if isinstance(text, Text) else repr(text[:40])


def _count_characters(request: Request) -> int:
    return len(request.prefill) + sum(len(message["content"]) for message in request.messages)
