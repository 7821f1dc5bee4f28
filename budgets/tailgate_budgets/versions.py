"""`tailgate-sdk`, where installed, hides the copy of the SDK that this distribution brings."""

from pathlib import Path

from tailgate_budgets.errors import TailgateError


def check_sdk_version(packages: Path = Path(__file__).parents[1]) -> None:
    # By the folders' names, as importlib.metadata is slow to import.
    ours, sdk = (
        {folder.stem.partition("-")[2] for folder in packages.glob(f"{name}-*.dist-info")}
        for name in ("tailgate", "tailgate_sdk")
    )
    if ours and sdk and ours != sdk:
        raise TailgateError(
            f"tailgate {max(ours)} is installed beside tailgate-sdk {max(sdk)}; install the same "
            "version of both, or run `pip uninstall tailgate-sdk`"
        )
