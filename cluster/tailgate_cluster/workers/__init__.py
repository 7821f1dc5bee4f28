"""Where tasks run: on Dask, or in the threads of a command that has no cluster."""

from tailgate_cluster.workers.running import NoWorkers, Threads, WorkerDied, Workers, in_order


def workers_at(scheduler: str | None) -> Workers:
    if not scheduler:
        return Threads()
    from tailgate_cluster.workers.processes import connected  # Dask is slow to import

    return connected(scheduler)
