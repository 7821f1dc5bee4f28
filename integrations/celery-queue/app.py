"""Starts a worker, and sends it $REQUESTS jobs that each wait in the broker for two seconds."""

import os
import signal
import subprocess
import time

from tasks import index

command = "opentelemetry-instrument celery --quiet --app tasks worker --pool solo"
with subprocess.Popen(command.split()) as worker:
    index.delay().get()  # the warm-up, which waits for the worker to start
    for _ in range(int(os.environ["REQUESTS"]) - 1):
        worker.send_signal(signal.SIGSTOP)
        job = index.delay()
        time.sleep(2)
        worker.send_signal(signal.SIGCONT)
        job.get()
    worker.terminate()
