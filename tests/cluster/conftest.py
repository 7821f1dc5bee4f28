from contextlib import closing

import pytest

from tailgate_cluster.serving import client_of
from tailgate_sql.files import LakeUrl
from tests.cluster.lakes import Lake


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TAILGATE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("TAILGATE_LAKE", "TAILGATE_SCHEDULER"):
        monkeypatch.delenv(name, raising=False)
    yield
    client_of(LakeUrl.parse(tmp_path / "lake")).close()


@pytest.fixture
def lake(tmp_path):
    with closing(Lake(tmp_path / "lake")) as made:
        yield made
