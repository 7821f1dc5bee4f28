"""Exits with thousands of spans still to send."""

import os

import tailgate

for _ in range(int(os.environ["REQUESTS"])):
    with tailgate.action("answer"), tailgate.step("cache"):
        pass
