"""The passages, and the questions whose answers are known."""

import re
import tomllib
from pathlib import Path

_corpus = tomllib.loads(Path(__file__).with_name("corpus.toml").read_text("utf-8"))

PASSAGES: list[str] = _corpus["passages"]
KEYWORDS: dict[str, list[str]] = _corpus["questions"]


def keyword_share(keywords: list[str], text: str) -> float:
    """The share of `keywords` that stand in `text` as whole words, in any letter case."""
    found = [re.search(rf"\b{re.escape(word)}\b", text, re.IGNORECASE) for word in keywords]
    return sum(match is not None for match in found) / len(keywords)
