"""A quick seeded subset of benchmarks/calibration.py, with room for its smaller trials."""

import numpy as np
import pytest

from benchmarks import calibration
from benchmarks.simulation import durations, simulate


def shares(trials, trial, *arguments):
    return np.mean([trial(*arguments, seed) for seed in range(trials)], axis=0)


def test_intervals_cover_the_truth_where_the_textbooks_do_not():
    world = calibration.STEADY["utilisation 0.6"]
    truth = np.quantile(durations(simulate(world, 400_000, 0)), 0.95)
    ours, width, textbook = shares(80, calibration.coverage, world, truth)
    assert (ours >= 0.88, width < 0.18, textbook < 0.8) == (True, True, True)


@pytest.mark.parametrize("name", ["utilisation 0.8", "slow spells"])
def test_steady_traffic_raises_few_alarms(name):
    world = calibration.STEADY[name]
    assert shares(60, calibration.false_regression, world)[0] <= 0.05
    assert shares(10, calibration.false_finding, world, 6000, [0.5, 1])[0] <= 0.1


@pytest.mark.parametrize("name", calibration.FAULTS)
def test_a_planted_fault_is_found_named_and_dated(name):
    baseline, setting, (_, size), answer = calibration.FAULTS[name]
    candidate = baseline.but(**{setting: size})
    assert list(shares(4, calibration.planted, baseline, candidate, answer)[:3]) == [1, 1, 1]
    assert shares(4, calibration.onset, baseline, candidate) >= 0.75
