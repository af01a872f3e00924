"""The batches and the loss with which a retriever learns archetypes.

Every archetype has a fixed vector, and a problem must be nearer to that of its own archetype than
to any other. Two problems are then as near as the archetypes that the model reads in them.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sentence_transformers.util import batch_to_device
from sklearn.linear_model import Ridge
from torch.nn.functional import cross_entropy, normalize, softplus

from mathsim_utils.backends.local.hardware import choose_dtype
from mathsim_utils.backends.local.retriever_model import SHARPNESS, SHIFT, Head
from mathsim_utils.core.problems import Dataset
from mathsim_utils.core.progress import create_progress_bar

WIDTH = 384
BATCH_SIZE = 24
LOGIT_SCALE = 10.0
PRIOR_WEIGHT = 0.5  # of an archetype's log frequency, which the model then need not learn
WORD_DROPOUT = 0.1
PROBE_BATCHES, PROBE_PENALTY = 40, 10.0
HEAD_RATE = 0.1  # the standard deviation of the head's inputs, which sets how fast it learns
MAX_HEAD_ARCHETYPES, DIMENSIONS = 768, 256
WHITENING = 0.4  # 1 would give every axis of the embedding the same variance


def build_archetype_vectors(dataset: Dataset, seed: int) -> torch.Tensor:
    """Return (archetypes, WIDTH): the sum of a fixed random vector for each part of an archetype.

    Archetypes that share parts are thus near each other. A part's vector depends on its name
    alone, so datasets with the same kind of labels agree on it.
    """

    def get_part_vector(name: str) -> np.ndarray:
        generator = np.random.default_rng([seed, *name.encode()])
        return generator.normal(size=WIDTH) / WIDTH**0.5

    archetypes = dataset.by_archetype
    parts = {name: get_part_vector(name) for name in set().union(*archetypes)}
    sums = {
        archetype: sum((parts[name] for name in archetype), np.zeros(WIDTH))
        for archetype in archetypes
    }
    # Parts that nearly every problem has are uninformative. A vector for the label kind replaces them.
    centre = np.mean([sums[problem.archetype] for problem in dataset.problems], axis=0)
    vectors = np.array([*sums.values()]) - centre + get_part_vector(f"kind: {dataset.label_kind}")
    return torch.tensor(vectors, dtype=torch.float32)


@dataclass(frozen=True)
class TrainingSource:
    """One dataset's texts, labels and archetype vectors. Every batch has a chunk of each source."""

    texts: list[str]
    labels: torch.Tensor  # for each text, a row of `archetypes`
    archetypes: torch.Tensor


def _build_source(dataset: Dataset, seed: int, device: torch.device) -> TrainingSource:
    labels_by_archetype = {archetype: label for label, archetype in enumerate(dataset.by_archetype)}
    labels = torch.tensor([labels_by_archetype[problem.archetype] for problem in dataset.problems])
    return TrainingSource(
        dataset.texts, labels.to(device), build_archetype_vectors(dataset, seed).to(device)
    )


def iter_chunks(lengths: Sequence[int], size: int, generator: random.Random) -> Iterator[list[int]]:
    """Yield chunks of indices of similar length, endlessly. Each epoch has every index once."""
    while True:
        order = sorted(
            range(len(lengths)), key=lambda index: lengths[index] + generator.gauss(0, 2)
        )
        chunks = [order[start : start + size] for start in range(0, len(order), size)]
        yield from generator.sample(chunks, len(chunks))


def _drop_random_words(text: str) -> str:
    """Drop words other than numbers, with torch's generator, which is seeded at every step."""
    words = text.split()
    retained_words = [
        word
        for word, draw in zip(words, torch.rand(len(words)).tolist(), strict=True)
        if draw >= WORD_DROPOUT or any(map(str.isdigit, word))
    ]
    return " ".join(retained_words) or text


class ArchetypeLearner(torch.nn.Module):
    """A linear head on the body's standardised states."""

    def __init__(self, body: Any, datasets: Sequence[Dataset], seed: int) -> None:
        super().__init__()
        self.body, self.seed = body, seed
        self.sources = [_build_source(dataset, seed, body.device) for dataset in datasets]
        feature_count = body.get_embedding_dimension()
        self.head = torch.nn.Linear(feature_count, WIDTH)
        self.centre = torch.nn.Buffer(torch.zeros(feature_count))
        self.scale = torch.nn.Buffer(torch.ones(feature_count))
        self.uses_autocast = choose_dtype(str(body.device)) == "bfloat16"
        self.to(body.device)

    def plan_batches(self, count: int) -> list[list[list[int]]]:
        """Return `count` batches, each with one chunk of indices for each source.

        A source's fraction of a batch grows with the square root of its size.
        """
        roots = np.sqrt([len(source.texts) for source in self.sources])
        generator, streams = random.Random(self.seed), []
        for source, fraction in zip(self.sources, roots / roots.sum(), strict=True):
            tokens = self.body.tokenizer(source.texts, verbose=False).input_ids
            lengths = [len(ids) for ids in tokens]
            streams.append(iter_chunks(lengths, max(1, round(fraction * BATCH_SIZE)), generator))
        return [[next(stream) for stream in streams] for _ in range(count)]

    def _embed_groups(self, groups: list[list[str]]) -> torch.Tensor:
        """Return the pooled states of all texts, with one forward pass for each group."""
        inputs = [
            batch_to_device(self.body.preprocess(group), self.body.device) for group in groups
        ]
        with torch.autocast(self.body.device.type, torch.bfloat16, enabled=self.uses_autocast):
            return torch.cat([self.body(group)["sentence_embedding"].float() for group in inputs])

    @torch.no_grad()
    def initialize_head(self) -> None:
        """Fit the head by ridge regression, since a random head would damage pretrained features."""
        embeddings, targets = [], []
        with create_progress_bar("Fitting the head", PROBE_BATCHES, "batches") as progress_bar:
            for batch in self.plan_batches(PROBE_BATCHES):
                for source, chunk in zip(self.sources, batch, strict=True):
                    embeddings.append(
                        self._embed_groups([[source.texts[index] for index in chunk]])
                    )
                    targets.append(source.archetypes[source.labels[chunk]])
                progress_bar.update()
        states = torch.cat(embeddings)
        self.centre, self.scale = states.mean(0), HEAD_RATE / states.std(0).clamp(min=1e-3)
        inputs = (states - self.centre) * self.scale
        ridge = Ridge(PROBE_PENALTY).fit(inputs.cpu().numpy(), torch.cat(targets).cpu().numpy())
        self.head.weight.copy_(torch.tensor(ridge.coef_))
        self.head.bias.copy_(torch.tensor(ridge.intercept_))

    def compute_loss(self, batch: list[list[int]]) -> torch.Tensor:
        """Return the cross-entropy of each problem's archetype among those of its dataset."""
        parts = list(zip(self.sources, batch, strict=True))
        texts = [
            [_drop_random_words(source.texts[index]) for index in chunk] for source, chunk in parts
        ]
        vectors = normalize(self.head((self._embed_groups(texts) - self.centre) * self.scale))
        losses = []
        for (source, chunk), chunk_vectors in zip(
            parts, vectors.split([*map(len, batch)]), strict=True
        ):
            cosines = chunk_vectors @ normalize(source.archetypes).T
            logits = LOGIT_SCALE * cosines + PRIOR_WEIGHT * source.labels.bincount().log()
            losses.append(cross_entropy(logits, source.labels[chunk], reduction="none"))
        return torch.cat(losses).mean()

    @torch.no_grad()
    def export_head(self) -> Head:
        """Return the head with standardisation folded in, over the most frequent archetypes."""
        weight = self.head.weight * self.scale
        counts = torch.cat([source.labels.bincount() for source in self.sources])
        frequent_indices = counts.argsort(descending=True, stable=True)[:MAX_HEAD_ARCHETYPES]
        archetypes = normalize(
            torch.cat([source.archetypes for source in self.sources])[frequent_indices]
        )
        likelihoods = normalize(softplus(SHARPNESS * archetypes @ archetypes.T + SHIFT))
        _, singular_values, axes = torch.linalg.svd(likelihoods)
        projection = (axes / singular_values.clamp(min=1e-3)[:, None] ** WHITENING)[:DIMENSIONS]
        return Head(
            weight, self.head.bias - weight @ self.centre, SHARPNESS * archetypes, projection
        )
