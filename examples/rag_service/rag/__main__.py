"""Starts the service: `python -m rag`."""

import sys

import uvicorn
from pydantic import ValidationError

import tailgate

# First: ONNX Runtime 1.32 crashes on Linux when it is imported after usearch 2.26.
from .embedding import MiniLM

# isort: split
from .app import create_app
from .corpus import PASSAGES
from .retrieval import Library
from .settings import Settings


def main() -> None:
    try:
        settings = Settings.from_environment()
    except ValidationError as error:
        fault = error.errors()[0]
        sys.exit(f"RAG_{str(fault['loc'][0]).upper()}: {fault['msg']}")
    try:
        embed = MiniLM(settings.embedder)
    except Exception as error:  # the hub, the tokenizer and the runtime share no error class
        cause = str(error).partition("\n")[0]
        sys.exit(
            f"Cannot load {settings.embedder} ({cause}). Set RAG_EMBEDDER to a Hugging Face "
            "name, or to a folder with tokenizer.json and onnx/model.onnx."
        )
    tailgate.init(service="rag")
    app = create_app(settings, Library(PASSAGES, embed))
    uvicorn.run(app, host="127.0.0.1", port=settings.port, access_log=False)


if __name__ == "__main__":
    main()
