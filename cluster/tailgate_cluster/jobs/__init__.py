"""The tasks that change a lake, and the coordinator that plans and commits them."""

from tailgate_cluster.jobs.coordinator import Coordinator
