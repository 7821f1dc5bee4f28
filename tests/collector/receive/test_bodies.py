import gzip
import random
import tracemalloc
import zlib

import pytest

from tailgate_collector.decode.compression import zstd
from tailgate_collector.decode.errors import DecodeError, TooLarge
from tailgate_collector.receive import bodies
from tests.collector.decode.builders import damaged, random_request

COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_damage_gives_bytes_or_a_decode_error(encoding):
    rng, plain, reasons = random.Random(0), random_request(1).SerializeToString(), []
    body = COMPRESSORS[encoding](plain)
    assert bodies.decompress(body, encoding) == plain
    for _ in range(500):
        try:
            bodies.decompress(damaged(body, rng), encoding)
        except DecodeError as error:
            reasons.append(str(error))
    assert reasons
    assert all(f"not {encoding}" in reason for reason in reasons)


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_a_cut_body_is_refused_and_not_taken_for_a_shorter_one(encoding):
    body = COMPRESSORS[encoding](random.Random(0).randbytes(300_000))
    with pytest.raises(DecodeError, match=f"not {encoding}"):
        bodies.decompress(body[:200_000], encoding)


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_a_bomb_is_not_unpacked_beyond_the_limit(encoding, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_BODY_BYTES", 2**20)
    bomb = COMPRESSORS[encoding](bytes(2**24))
    tracemalloc.start()
    try:
        with pytest.raises(TooLarge):
            bodies.decompress(bomb, encoding)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
