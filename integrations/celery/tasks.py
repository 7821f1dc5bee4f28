import hashlib
import os
import time

import openai
from celery import Celery

import tailgate

app = Celery(broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
model = tailgate.wrap(openai.OpenAI())


@app.task
@tailgate.action("summarise")
def summarise():
    with tailgate.step("fetch"):
        time.sleep(0.5)
    model.chat.completions.create(model="stand-in", messages=[{"role": "user", "content": "Why?"}])


@app.task(bind=True)
@tailgate.action("poll")
def poll(task):
    with tailgate.step("fetch"):
        time.sleep(0.5)
        raise task.retry(countdown=600)


@app.task(time_limit=3)
@tailgate.action("stuck")
def stuck():
    # Native code, which no signal handler can interrupt, so that the worker has to be killed.
    hashlib.pbkdf2_hmac("sha256", b"", b"", 10**8)
