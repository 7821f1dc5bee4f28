"""The story that the history and the live service both tell. Every figure is made up."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tailgate import attributes as names

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Spread:
    """A log-normal quantity: milliseconds, unless its name says otherwise."""

    median: float
    sigma: float

    def many(self, rng: np.random.Generator, count: int) -> Floats:
        return self.median * np.exp(self.sigma * rng.standard_normal(count))

    def one(self, rng: np.random.Generator) -> float:
        return float(self.many(rng, 1)[0])


@dataclass(frozen=True)
class Release:
    name: str
    hours_ago: float
    chat_search_extra_ms: float = 0


@dataclass(frozen=True)
class Model:
    name: str
    provider: str
    self_hosted: bool  # has slots to wait for, and reports its own phases
    network: Spread
    prefill_per_token: Spread
    decode_per_token: Spread
    quality: float


@dataclass(frozen=True)
class Prompt:
    input_tokens: Spread
    output_tokens: Spread


SERVICE = "rag-demo"
RELEASES = (Release("v1.4.0", 24), Release("v1.4.1", 13), Release("v1.5.0", 5, 200))
REGIONS = {"us-east-1": 0.6, "eu-west-1": 0.4}
TIER = "customer.tier"
TIERS = {"standard": 0.85, "enterprise": 0.15}
FAST_TIER = "enterprise"  # chats with the fast model
HARD_QUESTION_RATE = 0.1  # the other tier's go to the large model
REQUESTS_PER_S = {
    "chat": 0.2,
    "search": 0.08,
    "summarize": 0.025,
    "autocomplete": 0.17,
    "agent": 0.008,
    "upload": 0.006,
}

SMALL = Model(
    "demo-small", "self-hosted", True, Spread(3, 0.2), Spread(0.15, 0.06), Spread(13.6, 0.04), 0.78
)
LARGE = Model(
    "demo-large", "hosted", False, Spread(50, 0.25), Spread(0.1, 0.1), Spread(14.5, 0.04), 0.88
)
FAST = Model(
    "demo-fast", "hosted", False, Spread(40, 0.25), Spread(0.08, 0.1), Spread(7.6, 0.04), 0.82
)
MODEL_SLOTS = 2  # in each region
CHAT = Prompt(Spread(900, 0.18), Spread(54, 0.09))
SUMMARY = Prompt(Spread(3200, 0.3), Spread(130, 0.2))
AGENT = Prompt(Spread(700, 0.15), Spread(40, 0.2))  # the first turn's; each adds as much input
QUALITY = "groundedness"
QUALITY_SIGMA = 0.06

CACHE_HIT_RATE = 0.25
MODEL_ERROR_RATE = 0.003
CANCEL_RATE = 0.005
LOOKUP_STALL_RATE = 0.08  # one call at a time, which is what hedging cures
LOOKUP_STALL = Spread(60, 0.25)

TOOLS = ("search_docs", "get_order")  # the agent calls one between two turns
ANOTHER_TURN_RATE = 0.55
MOST_TURNS = 6
NEW_SESSION_RATE = 0.3

# Each upload sends a job through a broker.
JOB_SENT, JOB_RUN = "send/index_document", "run/index_document"
JOB_STEPS = ("extract_text", "embed_chunks", "write_index")
BROKER_WAIT = Spread(900, 0.7)

STEPS = {
    "auth": Spread(8, 0.3),
    "cache": Spread(3, 0.3),
    "embed": Spread(24, 0.2),
    "ann_search": Spread(68, 0.22),
    "keyword_search": Spread(80, 0.3),
    "rerank": Spread(105, 0.2),
    "fetch_document": Spread(60, 0.4),
    "prefix_lookup": Spread(14, 0.35),
    "post_processing": Spread(18, 0.3),
    "search_docs": Spread(140, 0.35),
    "get_order": Spread(260, 0.6),
    "store_file": Spread(70, 0.3),
    JOB_SENT: Spread(4, 0.3),
    "extract_text": Spread(350, 0.4),
    "embed_chunks": Spread(800, 0.3),
    "write_index": Spread(120, 0.3),
}


class ModelUnavailable(Exception):
    """The stand-in model's occasional failure."""


def resource(release: Release, region: str) -> dict[str, object]:
    return {
        names.SERVICE: SERVICE,
        names.RELEASE: release.name,
        names.ENVIRONMENT: "demo",
        names.REGION: region,
        names.SIMULATED: True,
    }
