import gzip
import random
import tracemalloc
import zlib

import pytest
import zstandard

from tailgate_collector.decode.errors import DecodeError
from tailgate_collector.receive import bodies
from tests.collector.decode.builders import damaged, random_request

COMPRESSORS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}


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
def test_a_bomb_is_not_unpacked_beyond_the_limit(encoding, monkeypatch):
    monkeypatch.setattr(bodies, "MAX_BODY_BYTES", 2**20)
    bomb = COMPRESSORS[encoding](bytes(2**24))
    tracemalloc.start()
    try:
        with pytest.raises(bodies.TooLarge):
            bodies.decompress(bomb, encoding)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()
