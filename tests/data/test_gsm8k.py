import functools
import hashlib
import http.server
import threading

import pytest

from mathsim_utils import MathsimError, load_dataset
from mathsim_utils.data import gsm8k
from tests.support.jsonl import write_jsonl
from tests.support.paths import require_shared_data


@pytest.mark.slow
def test_gsm8k_matches_pinned_digests_and_is_mostly_labelled():
    for name, digest in gsm8k.FILES.values():
        assert (
            hashlib.sha256(require_shared_data(f"gsm8k/{name}").read_bytes()).hexdigest() == digest
        )
    dataset = load_dataset(require_shared_data("gsm8k/test.jsonl"), gsm8k.COLUMNS)
    assert [problem.id for problem in dataset.problems] == [str(n) for n in range(1, 1320)]
    assert len(dataset.problems) - len(dataset.unlabelled) >= 1150
    assert dataset.problems[0].archetype[0] == "(n - n - n) * n"


def test_fetch_gsm8k_verifies_and_caches_download(tmp_path, empty_cache, monkeypatch):
    row = {"question": "Two and three?", "answer": "2+3=<<2+3=5>>5\n#### 5"}
    digest = hashlib.sha256(write_jsonl(tmp_path / "test.jsonl", [row]).read_bytes()).hexdigest()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(gsm8k, "URL", f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(MathsimError, match="not the GSM8K file.*--dataset PATH"):
            load_dataset("gsm8k")
        with pytest.raises(MathsimError, match="404.*--dataset PATH"):
            load_dataset("gsm8k-train")
        assert not list(empty_cache.glob("*.jsonl"))
        monkeypatch.setitem(gsm8k.FILES, "gsm8k", ("test.jsonl", digest))
        dataset = load_dataset("gsm8k")
        server.shutdown()
    assert [(p.id, p.answer, p.archetype[0]) for p in dataset.problems] == [("1", "5", "n + n")]
    assert load_dataset("gsm8k") == dataset
