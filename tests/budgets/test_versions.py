import pytest

from tailgate_budgets import TailgateError
from tailgate_budgets.versions import check_sdk_version


def test_an_sdk_of_another_version_is_named(tmp_path):
    (tmp_path / "tailgate-0.2.0.dist-info").mkdir()
    (sdk := tmp_path / "tailgate_sdk-0.2.0.dist-info").mkdir()
    check_sdk_version(tmp_path)
    sdk.rename(tmp_path / "tailgate_sdk-0.1.0.dist-info")
    with pytest.raises(TailgateError, match=r"beside tailgate-sdk 0\.1\.0"):
        check_sdk_version(tmp_path)
