"""Finds the passages nearest to a question."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from usearch.index import Index

import tailgate

Embedder = Callable[[str], NDArray[np.float32]]


class Library:
    def __init__(self, passages: Sequence[str], embed: Embedder) -> None:
        self._passages, self._embed = passages, embed
        vectors = np.stack([embed(passage) for passage in passages])
        self._index = Index(ndim=vectors.shape[1], metric="cos", dtype="f32")
        self._index.add(np.arange(len(passages)), vectors, threads=1)

    def search(self, question: str, k: int) -> list[str]:
        """The best `k` passages, best first. It blocks, so call it on a thread."""
        with tailgate.step("embed"):
            vector = self._embed(question)
        with tailgate.step("ann_search"):
            matches = self._index.search(vector, k, threads=1)
        return [self._passages[key] for key in matches.keys]
