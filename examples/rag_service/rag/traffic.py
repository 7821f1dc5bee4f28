"""Asks the service the corpus's questions: `python -m rag.traffic --callers 8`."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx

from .corpus import KEYWORDS
from .settings import Settings

QUESTIONS = list(KEYWORDS)


def ask(client: httpx.Client, options: argparse.Namespace, number: int) -> str:
    question = QUESTIONS[number % len(QUESTIONS)]
    body = {"question": question, "k": options.k, "max_tokens": options.max_tokens}
    # So few questions would soon all be cache hits, so only every fifth may be one.
    body["cache"] = options.cache and number % 5 == 0
    started = time.perf_counter()
    response = client.post("/chat", json=body).raise_for_status()
    return f"{time.perf_counter() - started:5.1f} s  {question}  {' '.join(response.text.split())}"


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return number


def main() -> None:
    settings = Settings.from_environment()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default=f"http://127.0.0.1:{settings.port}")
    parser.add_argument("--callers", type=positive, default=1, help="how many ask at once")
    parser.add_argument("--requests", type=positive, default=80, help="how many in all")
    parser.add_argument("--k", type=positive, default=2, help="passages for each question")
    parser.add_argument("--max-tokens", type=positive, help="by default, what the budget allows")
    parser.add_argument("--no-cache", dest="cache", action="store_false", help="never use it")
    options = parser.parse_args()

    headers = {"Authorization": f"Bearer {settings.token}"}
    client = httpx.Client(base_url=options.url, headers=headers, timeout=300)
    try:
        with client, ThreadPoolExecutor(options.callers) as callers:
            for line in callers.map(partial(ask, client, options), range(options.requests)):
                print(line, flush=True)
    except httpx.HTTPStatusError as error:
        sys.exit(f"The service answered {error.response.status_code}: {error.response.text}")
    except httpx.TransportError as error:
        sys.exit(f"No answer from {options.url} ({error}). Is `make example` running?")


if __name__ == "__main__":
    main()
