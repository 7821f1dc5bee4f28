"""Whatever is done to a file, reading it gives valid spans or a one-line error."""

import json
import re
from random import Random

import pytest

from tests.collector.files.files import EXPORTS, read_all
from tests.collector.files.samples import every_format, exported

ODD = [None, True, -1, 0, 1e308, float("nan"), 10**40, "", "1", "2", "\ud800", "²", [], [[1]], {}]
ODD += [{"id": []}, "0001-01-01T00:00:00+23:00", "9" * 5000, "SERVER", "GENERATION"]


def slots(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


@pytest.mark.parametrize("name", every_format() | exported())
def test_odd_values(name, rounds=150):
    random = Random(name)
    for _ in range(rounds):
        document = (every_format() | exported())[name]
        for holder, key in random.sample(list(slots(document)), random.randint(1, 3)):
            holder[key] = random.choice(ODD)
            if isinstance(holder, dict) and random.random() < 0.2:
                del holder[key]
        spans = read_all(document).spans
        assert (spans["end_ns"] >= spans["start_ns"]).all()
        assert all(isinstance(json.loads(text), dict) for text in spans["attributes"])


@pytest.mark.parametrize("name", ["console-python.txt", "console-node.txt", "phoenix.csv", "plain"])
def test_garbled_text(name, rounds=150):
    plain = "id,start,duration_ms,ttft_s,tokens_out,status\na,1767225600.5,1250,0.25,5,200\n"
    text = plain if name == "plain" else (EXPORTS / name).read_text()
    random = Random(name)
    for _ in range(rounds):
        words = re.split(r"([\w.-]+)", text)
        for index in random.sample(range(len(words)), 2):
            words[index] = random.choice([json.dumps(random.choice(ODD)), "", "\n", "'", "1e99"])
        spans = read_all("".join(words).encode()).spans
        assert (spans["end_ns"] >= spans["start_ns"]).all()


@pytest.mark.parametrize("name", every_format())
def test_a_cut_is_always_reported_and_keeps_what_is_whole(name):
    data = json.dumps(every_format()[name]).encode()
    whole = read_all(data).ids
    for size in Random(name).sample(range(1, len(data)), 60):
        outcome = read_all(data[:size])
        assert "cut short" in outcome.error or "invalid at" in outcome.error
        assert set(outcome.ids) <= set(whole)
    assert read_all(data[:-1]).ids == ([] if name == "vllm" else whole)
