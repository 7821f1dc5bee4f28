"""A simulated application: a target for `tailgate load`, and a command for `tailgate run`."""

import time

import tailgate


def answer(question="why", k=1):
    with tailgate.step("think"):
        time.sleep(0.002)
    return question * k


def correct(body, answer):
    return float(body["question"] in answer)


if __name__ == "__main__":
    tailgate.init("simulated-app", release="v1", resource={"tailgate.simulated": True})
    for _ in range(100):
        with tailgate.action("ask", p50="30s"):
            answer()
    assert tailgate.flush(timeout=120)  # the flush at exit may give up on a busy machine
