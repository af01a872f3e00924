"""The UMAP projection of embeddings."""

import subprocess

import numpy as np
import pytest
from scipy.spatial import KDTree

from mathsim_utils.evaluate.retrieval import projection
from mathsim_utils.evaluate.retrieval.projection import measure_neighbour_agreement, project_vectors

GROUPS = np.arange(60) % 3
VECTORS = np.eye(8)[GROUPS] + np.random.RandomState(0).normal(0, 0.05, (60, 8))


def test_measure_neighbour_agreement():
    assert measure_neighbour_agreement(VECTORS, list(GROUPS)) == pytest.approx((1, 19 / 59))


@pytest.mark.slow
@pytest.mark.parametrize("max_points", [45, 60])
def test_project_vectors_preserves_groups(monkeypatch, max_points):
    monkeypatch.setattr(projection, "MAX_POINTS", max_points)
    indices, points = project_vectors(VECTORS)
    assert len(set(indices)) == len(points) == max_points
    neighbour_indices = KDTree(points).query(points, 2)[1][:, 1]
    assert (GROUPS[indices[neighbour_indices]] == GROUPS[indices]).all()


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2, 3, 6])
def test_project_vectors_with_few_equal_vectors(count):
    _, points = project_vectors(np.ones((count, 4)))
    assert points.shape == (count, 2) and np.isfinite(points).all()


@pytest.mark.slow
def test_compile_umap_in_background_runs_once(empty_cache, monkeypatch):
    processes, start_process = [], subprocess.Popen

    def record_process(*arguments, **options):
        processes.append(start_process(*arguments, **options))
        return processes[-1]

    monkeypatch.setattr(subprocess, "Popen", record_process)
    with projection.compile_umap_in_background():
        pass
    assert processes[0].returncode < 0  # it is killed at the end of the block
    with projection.compile_umap_in_background():
        assert processes[1].wait() == 0
    with projection.compile_umap_in_background():
        assert len(processes) == 2
    monkeypatch.undo()
    project_vectors(VECTORS, seed=1)
    assert projection._import_umap().umap_.smooth_knn_dist.stats.cache_path
