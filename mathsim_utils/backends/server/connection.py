"""HTTP requests to a model server: credentials, timeouts and retries.

OpenAI's client is not used: it adds credentials from the environment to a request for any host,
and its timeout restarts with every byte received.
"""

import asyncio
import logging
import os
import ssl
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import httpx2
import tenacity

from mathsim_utils.core.errors import MathsimError, get_first_line

logger = logging.getLogger(__name__)

CHAT_KEY_VARIABLE = "MATHSIM_API_KEY"
EMBEDDINGS_KEY_VARIABLE = "MATHSIM_EMBEDDINGS_API_KEY"
OPENAI_KEY_VARIABLE = "OPENAI_API_KEY"
OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}

REJECTION_STATUSES = (400, 413, 422, 500)  # llama-server answers some prompts with 500
MAX_RETRIES = 3
MIN_BACKOFF_SECONDS = 0.5
MAX_BACKOFF_SECONDS = 60
RATE_LIMIT_TIMEOUT_SECONDS = 900  # the total wait of one request
RATE_LIMIT_WARNING_SECONDS = 10

# The errors that servers return in place of a truncated reply, and the equivalent finish reasons.
_TRUNCATION_MESSAGES = {
    "token repeat limit reached": "repetition",  # Ollama, with HTTP 500
    "Could not finish the message because max_tokens": "length",  # OpenAI, with HTTP 400
}


class ServerError(Exception):
    """A failed request. `status` is None if there was no HTTP response."""

    def __init__(self, message: str, status: int | None = None, retry_after: float = 0) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after


class RequestRejectedError(ServerError):
    """A failure that may be specific to one prompt or text."""


class TruncatedReplyError(Exception):
    """The model reached a limit while generating, and the server returned no text."""

    def __init__(self, finish_reason: str) -> None:
        super().__init__(finish_reason)
        self.finish_reason = finish_reason


@contextmanager
def wrap_schema_errors() -> Iterator[None]:
    """Raise `ServerError` if the enclosed code fails to parse a response, which may be any JSON."""
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ServerError("the response does not follow OpenAI's schema") from error


@cache
def _get_ssl_context() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def _read_variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _parse_retry_after(response: httpx2.Response) -> float:
    try:
        return max(0, float(response.headers.get("Retry-After", "")))
    except ValueError:  # absent, or a date
        return 0


def _find_embedded_status(body: Any) -> int | None:
    """Return the status of an error object inside a successful response, as OpenRouter sends.

    An upstream failure counts as 500, since it may be specific to the prompt.
    """
    match body:
        case {"error": dict(error)} | {"choices": [{"error": dict(error)}, *_]} if error:
            code = error.get("code")
            return code if isinstance(code, int) and 400 <= code < 500 else 500
    return None


def _is_rate_limit(error: BaseException) -> bool:
    """Return whether waiting may help. OpenAI also answers 429 to an account without credit."""
    is_429 = isinstance(error, ServerError) and error.status == 429
    return is_429 and "insufficient_quota" not in str(error)


def _is_unavailable(error: BaseException) -> bool:
    return isinstance(error, ServerError) and (error.status or 0) > 501


def _is_transient(error: BaseException) -> bool:
    is_retryable = isinstance(error, ServerError) and error.status in (None, 408, 409, 500)
    return is_retryable or _is_unavailable(error)


def _compute_wait_seconds(state: tenacity.RetryCallState) -> float:
    """Return the exponential backoff, or the server's `Retry-After` if that is longer."""
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, ServerError), "no other error is retried"
    backoff = tenacity.wait_exponential(MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)(state)
    seconds = max(backoff, error.retry_after)
    return seconds if _is_rate_limit(error) else min(seconds, MAX_BACKOFF_SECONDS)


def _exceeds_rate_limit_timeout(state: tenacity.RetryCallState) -> bool:
    return state.idle_for + state.upcoming_sleep > RATE_LIMIT_TIMEOUT_SECONDS


@dataclass(frozen=True)
class Connection:
    """A server's base URL, with the credentials and the timeout of its requests."""

    url: str
    key_variables: tuple[str, ...]  # the first of these that is set holds the API key
    timeout: float  # seconds for one attempt, including the whole response

    @property
    def root(self) -> "Connection":
        """The connection without `/v1`, for a server's native routes."""
        return replace(self, url=self.url.rstrip("/").removesuffix("/v1"))

    @property
    def is_openai(self) -> bool:
        """Whether this is OpenAI's API or one of its regional hosts, such as eu.api.openai.com."""
        try:
            url = httpx2.URL(self.url)
        except httpx2.InvalidURL as error:
            raise MathsimError(f"{self.url!r} is not a valid URL: {error}") from error
        is_openai_host = url.host == "api.openai.com" or url.host.endswith(".api.openai.com")
        return is_openai_host and url.scheme == "https" and url.port is None

    @property
    def _variables(self) -> tuple[str, ...]:
        return (OPENAI_KEY_VARIABLE, *self.key_variables) if self.is_openai else self.key_variables

    @property
    def _key(self) -> str:
        return next(filter(None, map(_read_variable, self._variables)), "")

    @property
    def headers(self) -> dict[str, str]:
        """The authentication headers."""
        headers = {"Authorization": f"Bearer {self._key or 'none'}"}  # local servers need no key
        if self.is_openai:
            for header, variable in OPENAI_HEADERS.items():
                if value := _read_variable(variable):
                    headers[header] = value
        if not all(value.isascii() and value.isprintable() for value in headers.values()):
            raise MathsimError(f"{self._variables[0]} contains a non-ASCII or control character")
        return headers

    def redact_key(self, text: str) -> str:
        """Mask the API key, which some servers quote. A short key is a placeholder like "EMPTY"."""
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text

    def _build_error(self, response: httpx2.Response, status: int) -> Exception:
        for phrase, finish_reason in _TRUNCATION_MESSAGES.items():
            if phrase in response.text:
                return TruncatedReplyError(finish_reason)
        excerpt = " ".join(self.redact_key(response.text).split())[:300]
        message = f"HTTP {response.status_code}: {excerpt}"
        if status in (401, 403):
            message += f"; this server's key is read from {self._variables[0]}"
            if not self.is_openai:
                message += f", and {OPENAI_KEY_VARIABLE} is sent only to OpenAI"
        error_class = RequestRejectedError if status in REJECTION_STATUSES else ServerError
        return error_class(message, status, _parse_retry_after(response))

    async def _request(self, url: str, body: dict[str, Any] | None) -> httpx2.Response:
        # On a redirect to another host httpx drops the key, but would keep OpenAI's other headers.
        client = httpx2.AsyncClient(
            verify=_get_ssl_context(), timeout=None, follow_redirects=not self.is_openai
        )
        async with client, asyncio.timeout(self.timeout):
            method = "GET" if body is None else "POST"
            return await client.request(method, url, json=body, headers=self.headers)

    def _send_once(self, path: str, body: dict[str, Any] | None) -> Any:
        """Make one attempt, on a new thread since a notebook's already runs an event loop."""
        request = self._request(f"{self.url.rstrip('/')}/{path}", body)
        thread = ThreadPoolExecutor(1)
        try:
            response = thread.submit(asyncio.run, request).result()
        except TimeoutError as error:
            raise ServerError(f"timed out after {self.timeout} s; --timeout sets that") from error
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise ServerError(f"no response: {self.redact_key(get_first_line(error))}") from error
        finally:
            thread.shutdown(wait=False)
        if not response.is_success:
            raise self._build_error(response, response.status_code)
        try:
            response_body = response.json()
        except (ValueError, RecursionError) as error:
            raise ServerError("the response is not JSON", response.status_code) from error
        if status := _find_embedded_status(response_body):
            raise self._build_error(response, status)
        return response_body

    def _warn_of_rate_limit(self, state: tenacity.RetryCallState) -> None:
        if state.idle_for - state.upcoming_sleep < RATE_LIMIT_WARNING_SECONDS <= state.idle_for:
            logger.warning(f"{self.url} is rate-limiting requests (HTTP 429); waiting.")

    def _send(
        self, path: str, body: dict[str, Any] | None, is_retryable: Callable[[BaseException], bool]
    ) -> Any:
        """Send a request with retries. A wait for a rate limit does not count as a retry."""
        retry_rate_limit = tenacity.retry(
            retry=tenacity.retry_if_exception(_is_rate_limit),
            wait=_compute_wait_seconds,
            stop=_exceeds_rate_limit_timeout,
            before_sleep=self._warn_of_rate_limit,
            reraise=True,
        )
        retry_failure = tenacity.Retrying(
            retry=tenacity.retry_if_exception(is_retryable),
            wait=_compute_wait_seconds,
            stop=tenacity.stop_after_attempt(MAX_RETRIES + 1),
            reraise=True,
        )
        return retry_failure(retry_rate_limit(self._send_once), path, body)

    def get(self, path: str) -> Any:
        """Return the JSON at `path`.

        A connection error is not retried, so that cached results open quickly with the server down.
        """
        return self._send(path, None, _is_unavailable)

    def post(self, path: str, body: dict[str, Any]) -> Any:
        """Post `body` to `path` and return the response's JSON, retrying transient failures."""
        return self._send(path, body, _is_transient)
