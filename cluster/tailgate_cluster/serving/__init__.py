"""Answers queries on a lake, from a serving store that follows it and from its files."""

from tailgate_cluster.serving.client import client_of
from tailgate_cluster.serving.follower import Follower
