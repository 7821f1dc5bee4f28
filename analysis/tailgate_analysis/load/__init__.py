"""What load runs and sweeps showed."""

from tailgate_analysis.load.results import (
    ENDINGS,
    RunResult,
    describe_clock,
    describe_run,
    run_result,
    run_traffic,
    show_rate,
)
from tailgate_analysis.load.sweeps import Sweep, as_sweep, stored_sweep
