"""Predicts a percentile after a change, by replaying recorded requests with it."""

from tailgate_analysis.whatif.arrays import nearest, outermost
from tailgate_analysis.whatif.levers import KINDS, Lever, from_options, lever, together
from tailgate_analysis.whatif.prediction import Line, Point, Prediction, Study
from tailgate_analysis.whatif.ranking import Ranking, rank, recoverable
from tailgate_analysis.whatif.replay import GENERATING, REMAINDERS, Replay
