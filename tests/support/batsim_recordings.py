"""Recorded runs of real Batsim, and a scheduler that talks to `noctule-batsim` in the same process."""

import gzip
import json
import threading
from contextlib import chdir, contextmanager
from pathlib import Path

import zmq

from noctule.batsim.standin.options import parse_options
from noctule.batsim.standin.simulator import simulate

RECORDINGS = Path(__file__).parents[1] / "batsim" / "recordings"


def transcript(name):
    """Batsim's messages, and the scheduler's replies."""
    path = next((RECORDINGS / name).glob("transcript.*"))
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        messages = [json.loads(line)["msg"] for line in file]
    return messages[::2], messages[1::2]


@contextmanager
def answering(answer):
    """A scheduler on a thread. Yields its endpoint, and the list of the messages that it gets."""
    heard, over = [], threading.Event()
    with zmq.Context() as context, context.socket(zmq.REP) as socket:
        socket.linger = 200
        socket.bind("tcp://127.0.0.1:*")

        def serve():
            try:
                while not over.is_set():
                    if socket.poll(20):
                        heard.append(socket.recv_json())
                        socket.send_json(answer(heard[-1]))
            finally:
                socket.close()

        endpoint, thread = socket.last_endpoint.decode(), threading.Thread(target=serve)
        thread.start()
        try:
            yield endpoint, heard
        finally:
            over.set()
            thread.join()


def run_stand_in(folder, arguments, answer, out):
    """Returns the messages that it sent."""
    with answering(answer) as (endpoint, heard), chdir(folder):
        simulate(parse_options([*arguments, "-s", endpoint, "-e", str(out / "out")]))
    return heard


def replay(name, out):
    replies = iter(transcript(name)[1])
    arguments = (RECORDINGS / name / "args.txt").read_text().split()
    return run_stand_in(RECORDINGS / name, arguments, lambda _: next(replies), out)
