"""Identification of the model behind a served name.

An identity holds the endpoint, the name, a digest of the server's metadata (stored as
`fingerprint`) and a behavioural fingerprint (stored as `behaviour`). `behaviour` is empty for a
model that is identified by name, and None if the server could not be probed.
"""

import logging
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any

from mathsim_utils.backends.server import fingerprint, sampling
from mathsim_utils.backends.server.client import Client
from mathsim_utils.backends.server.connection import ServerError
from mathsim_utils.backends.server.probing import Prober
from mathsim_utils.core import cache

logger = logging.getLogger(__name__)

Identity = dict[str, Any]


@dataclass
class ModelDetector:
    """Identifies a served model at one point in time. A `kind` is "reply" or "embedding"."""

    client: Client
    concurrency: int
    _probers: dict[str, Prober] = field(default_factory=dict, init=False)

    def without_observations(self) -> "ModelDetector":
        """Return a detector that queries the server again."""
        return replace(self, client=replace(self.client))

    def _get_prober(self, options: dict[str, Any]) -> Prober:
        prober = Prober(self.client, self.concurrency, options)
        return self._probers.setdefault(cache.compute_digest(options), prober)

    def _get_options(self, kind: str) -> dict[str, Any]:
        return self.client.options if kind == "reply" else {}

    def _make_key(self, name: str, kind: str) -> str:
        return cache.make_key("file", name, self.client.address, kind, self._get_options(kind))

    def _get_identity_without_options(self, kind: str) -> Identity | None:
        """Return the last identity in a cache whose probes did not include `--request`."""
        key = cache.make_key("file", "last served", self.client.address, kind)
        return cache.get_json([key]).get(key)

    def get_last_identity(self, kind: str) -> Identity | None:
        """Return the identity that was last detected at this endpoint under this name."""
        key = self._make_key("last served", kind)
        return cache.get_json([key]).get(key) or self._get_identity_without_options(kind)

    def _make_by_name_key(self, kind: str) -> str:
        return self._make_key(f"by name {self.client.server_info.metadata_digest}", kind)

    def is_identified_by_name(self, kind: str) -> bool:
        """Return whether an earlier probe showed that this model cannot be fingerprinted."""
        is_unknown_engine = not self.client.server_info.engine
        return is_unknown_engine and bool(cache.find_stored_keys([self._make_by_name_key(kind)]))

    def _stop_probing(self, kind: str) -> None:
        cache.put_json({self._make_by_name_key(kind): True})
        logger.info(
            f"The outputs of {self.client.model} at {self.client.connection.url} are hidden or "
            "not deterministic, so the model is identified by its endpoint and name."
        )

    def _compare_behaviour(self, kind: str, expected: dict[str, Any]) -> bool | None:
        """Probe as `expected` was probed, and compare. None stands for an inconclusive result.

        Only a recognised engine is probed again after that: its probes are free, and its next
        model may be deterministic.
        """
        if self.is_identified_by_name(kind):
            return None
        prober = self._get_prober(expected.get("request", {}))
        observe = partial(prober.get_observation, kind)
        is_match = fingerprint.matches_fingerprint(kind, expected, observe)
        if not self.client.server_info.engine and (is_match is None or prober.is_routed):
            self._stop_probing(kind)
            return None
        return is_match

    def _build_base_identity(self, kind: str, options: dict[str, Any]) -> Identity:
        server_info = self.client.server_info
        identity = self.client.address | {"fingerprint": server_info.metadata_digest}
        if kind == "reply":
            accepted = self._get_prober(options).accepted_fields
            identity["sampling"] = sampling.build_sampling_record(server_info.engine, accepted)
        return identity

    def _get_identity_by_name(self, kind: str) -> Identity:
        """Return the last identity, which keys the cached results, or else a new one."""
        previous = self.get_last_identity(kind)
        if previous and previous["fingerprint"] == self.client.server_info.metadata_digest:
            return previous
        return self._build_base_identity(kind, self._get_options(kind)) | {"behaviour": {}}

    def _make_fingerprint_key(
        self, base_identity: Identity, kind: str, options: dict[str, Any], index: int
    ) -> str:
        request = [options] if options else []
        return cache.make_key("file", "served model", base_identity, kind, index, *request)

    def _search_cache(self, kind: str, options: dict[str, Any]) -> tuple[Identity | None, str]:
        """Return the first cached identity that the model matches, and the last key examined."""
        base_identity = self._build_base_identity(kind, options)
        for index in count():
            key = self._make_fingerprint_key(base_identity, kind, options, index)
            candidate = cache.get_json([key]).get(key)
            if candidate is None:
                break
            if self._compare_behaviour(kind, candidate) is not False:
                return base_identity | {"behaviour": {kind: candidate}}, key
        return None, key

    def _detect_identity(self, kind: str) -> Identity:
        options, identity = self._get_options(kind), None
        if options and self._get_identity_without_options(kind):
            identity, _ = self._search_cache(kind, {})
        if identity is None:
            identity, next_key = self._search_cache(kind, options)
        if self.is_identified_by_name(kind):
            return self._get_identity_by_name(kind)
        if identity:
            return identity
        prober = self._get_prober(options)
        observe = partial(prober.get_observation, kind)
        if not self.client.server_info.engine and (
            prober.is_routed or not fingerprint.can_fingerprint(kind, observe)
        ):
            self._stop_probing(kind)
            return self._get_identity_by_name(kind)
        request = {"request": options} if options else {}
        stored = cache.get_or_compute(
            next_key, lambda: fingerprint.build_fingerprint(kind, observe) | request
        )
        return self._build_base_identity(kind, options) | {"behaviour": {kind: stored}}

    def identify(self, kind: str) -> Identity:
        """Return the served model's identity, and cache it as the last one.

        A model keeps the first fingerprint that was taken of it, so that noise changes no key.

        Raises:
            ServerError: If the server cannot be probed.
        """
        if self.is_identified_by_name(kind):
            identity = self._get_identity_by_name(kind)
        else:
            identity = self._detect_identity(kind)
        cache.put_json({self._make_key("last served", kind): identity})
        return identity

    def matches_identity(self, identity: Identity) -> bool | None:
        """Return whether `identity` is that of the served model, or None if that is unknown.

        A fingerprint is recognised on any machine and port. Where it is absent or inconclusive,
        the endpoint and the name decide.
        """
        if identity.get("served_model") != self.client.model or identity.get("behaviour") is None:
            return None
        try:
            digests = {identity["fingerprint"], self.client.server_info.metadata_digest} - {""}
            if len(digests) > 1:  # two checkpoints of one training may behave alike
                return False
            for kind, expected in identity["behaviour"].items():
                if (is_match := self._compare_behaviour(kind, expected)) is not None:
                    return is_match
        except ServerError:
            return None
        return True if identity["endpoint"] == self.client.address["endpoint"] else None

    def get_top_logprobs_limit(self, identity: Identity) -> int:
        """Return the largest `top_logprobs` that the model accepts, or 0. It is negotiated once."""
        options = self.client.options
        key = cache.make_key("file", "top logprobs", identity, options)
        return int(cache.get_or_compute(key, self._get_prober(options).negotiate_top_logprobs))
