"""Starts a prefork worker, gives it the named task $REQUESTS times, and stops it."""

import os
import subprocess
import sys
import time

from tasks import app

command = "celery --quiet --app tasks worker --pool prefork --concurrency 2 --max-tasks-per-child 2"
with subprocess.Popen(command.split()) as worker:
    for _ in range(int(os.environ["REQUESTS"])):
        result = app.send_task(f"tasks.{sys.argv[1]}")
        while result.state == "PENDING" and worker.poll() is None:
            time.sleep(0.05)
        result.forget()
    worker.terminate()
