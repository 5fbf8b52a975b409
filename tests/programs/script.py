"""A script that spends its time in a function of its own, and in the standard library's."""

import json
import os
import sys
import time


def score(rows):
    return sum(ord(letter) * 31 % 7 for row in rows for letter in row["name"])


def handle():
    rows = [{"name": f"user{i}"} for i in range(300)]
    return score(json.loads(json.dumps(rows, indent=1)))


def serve():
    end = time.process_time() + float(sys.argv[1])
    while time.process_time() < end:
        handle()


def in_child():
    serve()


def in_parent():
    serve()


print("pid", os.getpid(), file=sys.stderr, flush=True)
if "fork" not in sys.argv:
    serve()
elif os.fork():
    in_parent()
    os.wait()
else:
    print("pid", os.getpid(), file=sys.stderr, flush=True)
    in_child()
