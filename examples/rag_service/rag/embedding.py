"""MiniLM sentence embeddings through ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime  # type: ignore[import-untyped]
from huggingface_hub import snapshot_download
from numpy.typing import NDArray
from tokenizers import Tokenizer

TOKENIZER, WEIGHTS = "tokenizer.json", "onnx/model.onnx"


class MiniLM:
    def __init__(self, name_or_folder: str) -> None:
        folder = Path(name_or_folder).expanduser()
        if not folder.is_dir():
            folder = Path(snapshot_download(name_or_folder, allow_patterns=[TOKENIZER, WEIGHTS]))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # leave the other cores to the language model
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER)).compile()
        self._session = onnxruntime.InferenceSession(folder / WEIGHTS, options)

    def __call__(self, text: str) -> NDArray[np.float32]:
        ids = np.array([self._tokenizer.encode(text, padding=None).ids], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        token_vectors: NDArray[np.float32] = self._session.run(None, inputs)[0][0]
        return np.asarray(token_vectors.mean(axis=0))
