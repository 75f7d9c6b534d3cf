"""Recorded runs of real Batsim, and ways to play either side of its socket."""

import gzip
import json
import subprocess
import sys
import threading
from contextlib import chdir, contextmanager
from pathlib import Path

import pytest
import zmq

from noctule.batsim.errors import GOODBYE
from noctule.batsim.standin.options import parse_options
from noctule.batsim.standin.simulator import simulate

RECORDINGS = Path(__file__).parents[1] / "batsim" / "recordings"
PATIENCE_S = 300  # Long enough for a first run to compile.
NOCTULE = (sys.executable, "-m", "noctule")
SIMULATORS = ["noctule-batsim", pytest.param("batsim", marks=pytest.mark.batsim)]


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


def play_to(endpoint, messages):
    """Plays Batsim's part over a real socket, and returns the replies."""
    with zmq.Context() as context, context.socket(zmq.REQ) as socket:
        socket.linger, socket.rcvtimeo = 0, PATIENCE_S * 1000
        socket.connect(endpoint)
        replies = []
        for message in messages:
            socket.send(message if isinstance(message, bytes) else json.dumps(message).encode())
            replies.append(socket.recv_json())
            if any(event["type"].startswith(GOODBYE) for event in replies[-1]["events"]):
                break
        return replies


@contextmanager
def started(*command, cwd=None):
    """A process that is gone when the block is."""
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [str(word) for word in command], cwd=cwd, start_new_session=True, **pipes
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(process):
    """Its exit status, and the lines of its standard error."""
    _, errors = process.communicate(timeout=PATIENCE_S)
    return process.returncode, errors.splitlines()
