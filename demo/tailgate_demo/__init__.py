"""The demo's sample application: a day of simulated history, and a live service to match."""

from pathlib import Path

BUDGETS_PATH = Path(__file__).with_name("budgets.toml")
PRICES_PATH = Path(__file__).with_name("prices.toml")
