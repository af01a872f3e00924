"""A model's hidden states for a dataset, and the feature vectors that are selected from them.

states = hidden_states("sentence-transformers/all-MiniLM-L6-v2", problems)
states.vectors(layers=[2, 3], pooling="max")  # (problems, features)
"""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from mathsim_utils.backends.base import Backend, Embeddings
from mathsim_utils.backends.caching import get_or_compute_embeddings
from mathsim_utils.backends.embedding import get_embedding_identity, get_embeddings
from mathsim_utils.backends.precomputed import PrecomputedBackend
from mathsim_utils.core import cache
from mathsim_utils.core.errors import MathsimError, format_truncated_list
from mathsim_utils.core.problems import Dataset, Text
from mathsim_utils.core.progress import create_progress_bar
from mathsim_utils.data.split import Split
from mathsim_utils.training.training_record import TrainingRecord

logger = logging.getLogger(__name__)

# A name, or a function from a text, its states (tokens, layers, features) and the tokens'
# character spans (tokens, 2) to an array of (layers, features).
Pooling = str | Callable[[str, np.ndarray, np.ndarray], np.ndarray]
# An int is a layer index, where 0 is the token embeddings. A float is a fraction of the depth.
Layers = Sequence[int | float]
# Maps a problem's text to the text that is embedded.
Transform = Callable[[str], str]


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if value is None:
        return ()
    return (value,) if np.isscalar(value) or callable(value) else tuple(value)


def resolve_layer_indices(layers: Layers, layer_count: int) -> list[int]:
    """Return the distinct indices that `layers` denotes, in order. The default is the last."""
    indices = set()
    for layer in layers or [-1]:
        if isinstance(layer, float) and 0 <= layer <= 1:
            indices.add(round(layer * (layer_count - 1)))
        elif isinstance(layer, int | np.integer) and -layer_count <= layer < layer_count:
            indices.add(int(layer) % layer_count)
        else:
            raise MathsimError(
                f"layers must hold indices from 0 to {layer_count - 1}, or fractions of the depth "
                f"from 0.0 to 1.0, got {layer!r}"
            )
    return sorted(indices)


def validate_same_texts(expected: Dataset, actual: Dataset, subject: str) -> None:
    """Raise an error unless the two datasets have the same texts in the same order.

    `subject` names what was built for `expected`, in the plural.
    """
    if expected.texts == actual.texts:
        return
    difference = f"{len(expected.problems):,} problems against {len(actual.problems):,}"
    if len(expected.problems) == len(actual.problems):
        pairs = zip(actual.problems, expected.texts, strict=True)
        ids = [problem.id for problem, text in pairs if problem.text != text]
        difference = f"the texts of {format_truncated_list(ids, 3)} differ"
    raise MathsimError(
        f"{subject} and the split come from different datasets ({expected.name} and {actual.name}: "
        f"{difference}); use the split's dataset for both, and to embed other texts for its "
        "problems, call hidden_states(model, problems, transform=function)"
    )


@dataclass(frozen=True, eq=False, repr=False)
class HiddenStates:
    """The lazily computed hidden states of one model for one dataset."""

    name: str
    source: Backend | None
    dataset: Dataset
    pooling: Pooling | None = None  # replaces the default pooling of every method on these states
    training: TrainingRecord | None = None
    transform: Transform | None = None
    embeds_on_demand: bool = False  # if not, the first request embeds the entire dataset
    _vectors: dict[Any, "Vectors"] = field(default_factory=dict, init=False)
    _embeddings: dict[Any, Embeddings] = field(default_factory=dict, init=False)
    _transformed_texts: dict[str, str] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        if self.transform is not None and not callable(self.transform):
            raise MathsimError(f"transform must be a function, got {self.transform!r}")
        if self.transform and isinstance(self.source, PrecomputedBackend):
            raise MathsimError(
                "transform cannot be combined with embeddings=FILE, whose vectors are fixed"
            )

    def __repr__(self) -> str:
        identity = self.source and get_embedding_identity(self.source)
        arguments = cache.make_key("embedding", identity)[:16]
        if self.transform:
            arguments += f", transform={self.compute_input_digest(self.dataset)[:16]}"
        return f"hidden_states({arguments})"

    @property
    def backend(self) -> Backend:
        """The backend that embeds. Raises `MathsimError` if there is none."""
        if not self.source:
            raise MathsimError(f"there are no weights, server or file to embed with {self.name}")
        return self.source

    @property
    def has_layers(self) -> bool:
        """Whether the backend gives hidden states, and not only one vector for each text."""
        return len(self.backend.poolings) > 1

    @cached_property
    def texts(self) -> list[Text]:
        """The dataset's texts, before the transform."""
        return [problem.as_text() for problem in self.dataset.problems]

    @property
    def embeddings(self) -> Embeddings:
        """The embeddings of the entire dataset."""
        return self.embed(self.texts)

    def _apply_transform(self, texts: Sequence[str]) -> Sequence[str]:
        """Transform each distinct text once, so that a random transform is consistent."""
        if not self.transform:
            return texts
        for text in texts:
            if text not in self._transformed_texts:
                output = self.transform(str(text))
                if not isinstance(output, str) or not output.strip():
                    raise MathsimError(
                        f"transform must return a non-empty string, got {output!r:.80} "
                        f"for: {text[:80]}"
                    )
                self._transformed_texts[text] = output
        return [self._transformed_texts[text] for text in texts]

    def compute_input_digest(self, dataset: Dataset) -> str:
        """Return a digest of `dataset` that also covers the transform's output for its texts."""
        if not self.transform:
            return dataset.digest
        return cache.compute_digest(dataset.digest, self._apply_transform(dataset.texts))

    def _validate_file_texts(self, texts: Sequence[str]) -> None:
        """Reject texts of another dataset, whose ids would select the wrong vectors of a file."""
        for text in texts:
            problem = self.dataset.by_id.get(getattr(text, "id", ""))
            if not problem or problem.text != text:
                raise MathsimError(
                    f"the embeddings file holds the vectors of {self.dataset.name}, and none for "
                    f"a text of another dataset: {text[:80]}"
                )

    def embed(self, texts: Sequence[str], layers_only: bool = False) -> Embeddings:
        """Embed `texts`. `layers_only` skips the extra passes for a model's declared vectors."""
        read = get_or_compute_embeddings if layers_only and self.has_layers else get_embeddings
        key = read, tuple(texts)
        if key not in self._embeddings:
            if isinstance(self.source, PrecomputedBackend):
                self._validate_file_texts(texts)
            self._embeddings[key] = read(self.backend, self._apply_transform(texts))
            truncated = [texts[index] for index in self._embeddings[key].truncated_indices]
            if ids := format_truncated_list([getattr(t, "id", t[:20]) for t in truncated]):
                logger.warning(
                    f"Longer than the model's context, so only their start is embedded: {ids}"
                )
        return self._embeddings[key]

    def validate_dataset(self, dataset: Dataset) -> None:
        """Raise an error unless these states were built for the texts of `dataset`."""
        validate_same_texts(self.dataset, dataset, "the hidden states")

    def get_skip_reason(self, split: Split) -> str | None:
        """Return why these states cannot be used on `split`, or None.

        Raises `MathsimError` if the model was fine-tuned on the split's test or KB problems.
        """
        if self.training:
            self.training.check_no_overlap(split.problems(split.held_out), split.problems(split.kb))
        return None if self.source else "the run has no embeddings"

    def vectors(
        self, layers: Layers | None = None, pooling: Pooling | Sequence[Pooling] | None = None
    ) -> "Vectors":
        """Select layers and poolings as one feature vector for each problem.

        With neither argument, the vectors are the model's default embedding.

        Args:
            layers: Layer indices, where 0 is the token embeddings, or fractions of the depth.
            pooling: "mean", "weighted", "last", "max", a function, or a list of these.

        Returns:
            A lazy array of shape (problems, features), with the selections concatenated.
        """
        vectors = Vectors(self, _as_tuple(layers), _as_tuple(pooling or self.pooling))
        # Two functions can have the same name.
        function_ids = [id(function) for function in vectors.poolings if callable(function)]
        return self._vectors.setdefault((repr(vectors), *function_ids), vectors)

    def pool_states(
        self, texts: Sequence[str], pooling: Pooling, layers: Layers | None = None
    ) -> np.ndarray:
        """Return pooled states shaped (texts, layers, features), by default for every layer."""
        if callable(pooling):
            return self._apply_pooling_function(texts, pooling, layers)
        if pooling not in self.backend.poolings:
            names = ", ".join(self.backend.poolings)
            raise MathsimError(f"pooling must be one of {names} for {self.name}, got {pooling!r}")
        embeddings = self.embed(texts, layers_only=True)
        if layers is None:
            return embeddings.states(pooling)
        layer_count = self.embed(texts[:1], layers_only=True).states(pooling).shape[1]
        return embeddings.states(pooling, resolve_layer_indices(layers, layer_count))

    def _apply_pooling_function(
        self, texts: Sequence[str], function: Callable[..., np.ndarray], layers: Layers | None
    ) -> np.ndarray:
        """Pool the token states with `function`. It may be edited, so the result is not cached."""
        texts, rows = self._apply_transform(texts), {}
        with create_progress_bar("Pooling", len(texts)) as bar:
            for index, states, spans in self.backend.compute_token_states(texts):
                text = str(texts[index])
                pooled = np.asarray(function(text, states.swapaxes(0, 1), spans), "float32")
                if pooled.shape[:-1] != states.shape[:1] or not np.isfinite(pooled).all():
                    raise MathsimError(
                        f"pooling must return a row of finite numbers for each of {len(states)} "
                        f"layers, got NaN or the shape {pooled.shape} for: {text[:80]}"
                    )
                if layers is not None:
                    pooled = pooled[resolve_layer_indices(layers, len(pooled))]
                rows[index] = pooled
                bar.update()
        return np.stack([rows[index] for index in range(len(texts))])


class Vectors(NDArrayOperatorsMixin):
    """A lazy array of shape (problems, features). Calling it with texts embeds those texts."""

    def __init__(self, states: HiddenStates, layers: Layers, poolings: Sequence[Pooling]) -> None:
        self.states, self.layers, self.poolings = states, layers, poolings
        self._rows: dict[bool, dict[Any, np.ndarray]] = {}

    def __repr__(self) -> str:
        poolings = [getattr(pooling, "__name__", pooling) for pooling in self.poolings]
        return f"{self.states!r}.vectors(layers={list(self.layers)}, pooling={poolings})"

    @property
    def layer_indices(self) -> list[int]:
        """The indices of the selected layers."""
        [states] = self.states.pool_states(self.states.texts[:1], self.states.backend.poolings[0])
        return resolve_layer_indices(self.layers, len(states))

    @property
    def is_cacheable(self) -> bool:
        """Whether the `repr` determines the values, which a pooling function's name does not."""
        return not any(map(callable, self.poolings))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self(self.states.texts), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(part, Vectors) for part in options.get("out", ())):
            del options["out"]  # `vectors -= mean` returns a new array, since these are shared
        arrays = (np.asarray(part) if isinstance(part, Vectors) else part for part in inputs)
        return getattr(ufunc, method)(*arrays, **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.asarray(self)[index]

    def __iter__(self) -> Iterator[np.ndarray]:
        return iter(np.asarray(self))

    def __len__(self) -> int:
        return len(self.states.texts)

    def select_features(self, embeddings: Embeddings) -> np.ndarray:
        """Select these layers and named poolings from `embeddings`, as (texts, features)."""
        parts = []
        for pooling in self.poolings:
            pooled = embeddings.states(str(pooling))
            indices = resolve_layer_indices(self.layers, pooled.shape[1])
            parts.append(pooled[:, indices].reshape(len(pooled), -1))
        return np.hstack(parts)

    def _compute_features(self, texts: Sequence[str], as_kb: bool) -> np.ndarray:
        if not self.layers and not self.poolings:
            embeddings = self.states.embed(texts)
            return embeddings.get_document_vectors() if as_kb else embeddings.get_default_vectors()
        poolings = self.poolings or self.states.backend.poolings[:1]
        parts = [self.states.pool_states(texts, pooling, self.layers) for pooling in poolings]
        return np.hstack([part.reshape(len(texts), -1) for part in parts])

    def get_rows(self, texts: Sequence[str], as_kb: bool = False) -> list[np.ndarray]:
        """Return each text's vector without copying it.

        With `as_kb`, the default embedding is the one that the model declares for documents.
        """
        as_kb = as_kb and not self.layers and not self.poolings
        rows = self._rows.setdefault(as_kb, {})
        if not rows and not self.states.embeds_on_demand:  # one pass batches better than many
            all_texts = self.states.texts
            rows |= index_rows_by_text(all_texts, self._compute_features(all_texts, as_kb))
        if missing := [text for text in dict.fromkeys(texts) if text not in rows]:
            rows |= index_rows_by_text(missing, self._compute_features(missing, as_kb))
        return lookup_rows(rows, texts)

    def __call__(self, texts: Sequence[str], as_kb: bool = False) -> np.ndarray:
        """Return the result of `get_rows` as a new array of shape (texts, features)."""
        return np.array(self.get_rows(texts, as_kb))


def index_rows_by_text(texts: Sequence[str], vectors: np.ndarray) -> dict[Any, np.ndarray]:
    """Index the rows by text and by (id, text), since a file can give equal texts two vectors."""
    with_ids = [(getattr(text, "id", None), text) for text in texts]
    return dict(zip([*texts, *with_ids], [*vectors, *vectors], strict=True))


def lookup_rows(rows: dict[Any, np.ndarray], texts: Sequence[str]) -> list[np.ndarray]:
    """Return each text's row from the result of `index_rows_by_text`."""
    if missing := [text for text in texts if text not in rows]:
        raise MathsimError(f"the array has no row for a text of another dataset: {missing[0][:80]}")
    return [rows.get((getattr(text, "id", None), text), rows[text]) for text in texts]
