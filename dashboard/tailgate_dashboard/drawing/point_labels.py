"""The former path of `charts.point_labels`, which tests/analysis/frontier still imports."""

from tailgate_dashboard.charts.point_labels import Box, place_labels

__all__ = ["Box", "place_labels"]
