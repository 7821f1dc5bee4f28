"""Plants faults in examples/rag_service, a release at a time, and checks what Tailgate names.

python -m benchmarks.causes [--seconds 90] [--folder DIR]

The service, its embeddings, the SDK and `tailgate serve` are real; the model is simulated.
It needs the example's requirements.txt.
"""

import argparse
import asyncio
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from random import Random

import httpx

from examples.rag_service.rag.corpus import KEYWORDS
from tests.support.processes import environment, serving

CHATS_A_SECOND, NEW_QUESTIONS = 10, 0.3
SUMMARIES_A_SECOND = {"usual": 0.5, "busy_neighbour": 6.5}
QUESTIONS = list(KEYWORDS)[:6]
BUDGETS = 'window = "1h"\n[actions.chat]\np95 = "2s"\n[actions.chat.steps]\ndecode = "300ms"\n'
# Each release's fault, with the right step and cause. The release after a fault takes it out.
RELEASES = [
    ("none", None),
    ("blocking_call", ("auth", "blocked_loop")),
    ("none", None),
    ("harmless", None),
    ("cache_key", ("cache", "more_calls")),
    ("none", None),
    ("busy_neighbour", ("queue", "more_load")),
    ("none", None),
    ("rate_limit", ("retry_wait", "retries")),
]


@contextmanager
def running(role, **variables):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "benchmarks.causes_service", role, str(listener.fileno())]
        process = subprocess.Popen(
            command, pass_fds=[listener.fileno()], env=environment(**variables)
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
    try:
        httpx.get(url, timeout=300)  # answered once it has started
        yield url
    finally:
        process.terminate()
        process.wait(30)


async def send(url, fault, seconds, luck):
    """Random arrivals, which do not wait for answers."""
    summaries = SUMMARIES_A_SECOND.get(fault, SUMMARIES_A_SECOND["usual"])
    rate = CHATS_A_SECOND + summaries
    headers = {"Authorization": "Bearer example-token"}
    async with httpx.AsyncClient(base_url=url, headers=headers, timeout=60) as client:

        async def ask(at, route, question):
            await asyncio.sleep(at)
            await client.post(route, json={"question": question, "max_tokens": 10})

        at, asking = 0, []
        while (at := at + luck.expovariate(rate)) < seconds:
            is_summary = luck.random() < summaries / rate
            question = luck.choice(QUESTIONS)
            if is_summary or luck.random() < NEW_QUESTIONS:
                question += f" ({at:.4f})"
            asking.append(ask(at, "/summarise" if is_summary else "/chat", question))
        await asyncio.gather(*asking)


def named(result):
    root = result and result.get("verdict") == "regression" and result["root_cause"]
    return (root["step"], root["cause"]) if root else None


def report(server):
    findings = server.json("regressions", "--action", "chat")["regressions"]
    print("| Release | Fault | Right answer | `compare` | `regressions` |\n" + "| --- " * 5 + "|")
    sentences, is_right = [], True
    for number, (fault, answer) in enumerate(RELEASES[1:], 2):
        sides = "--baseline", f"v{number - 1}", "--candidate", f"v{number}"
        compared, *_ = server.json("compare", "--action", "chat", *sides)["actions"]
        # More load is no release's doing.
        release = None if fault == "busy_neighbour" else f"v{number}"
        found = next((each for each in findings if each["release"] == release), None)
        answers = answer, named(compared), named(found)
        cells = (", ".join(each or ["not blamed"]) for each in answers)
        print(f"| v{number} | {fault} | {' | '.join(cells)} |")
        sentences.append(compared["summary"])
        is_right &= len(set(answers)) == 1
    print("", *sentences, "", *(each["summary"] for each in findings), sep="\n")
    return is_right and len(findings) == sum(answer is not None for _, answer in RELEASES)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=90, help="of traffic for each release")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--folder", type=Path, help="keep the store here")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder, luck = options.folder or Path(temporary), Random(options.seed)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "budgets.toml").write_text(BUDGETS)
        with serving(folder, "--no-dashboard") as server, running("provider") as model:
            for number, (fault, _) in enumerate(RELEASES, 1):
                with running(
                    fault,
                    TAILGATE_RELEASE=f"v{number}",
                    TAILGATE_ENDPOINT=server.otlp_http_url,
                    TAILGATE_BUDGETS=str(folder.resolve() / "budgets.toml"),
                    RAG_MODEL_URL=f"{model}/v1",
                    RAG_MODEL_SLOTS="4",
                    HF_HUB_DISABLE_PROGRESS_BARS="1",
                ) as url:
                    asyncio.run(send(url, fault, options.seconds, luck))
            sys.exit(not report(server))


if __name__ == "__main__":
    main()
