"""Many streams of unbroken speech to one `wakeheads serve` on loopback, in real time and in 10 ms chunks. Linux only.

A ping follows each second of a stream's audio. Its answer comes once that audio has been heard, so the wait is how far
the server is behind. The run fails if it falls behind, if its memory grows, or if a stream's detections are not right.
"""

import argparse
import asyncio
import io
import os
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from pathlib import Path

import numpy as np
from wyoming.audio import AudioChunk, AudioStart
from wyoming.event import Event, async_read_event, write_event
from wyoming.ping import Ping

from benchmarks.harness import require
from benchmarks.streaming import CHUNK, RATE, unbroken_speech
from wakeheads import Detector
from wakeheads.data.audio import read_audio, source_of
from wakeheads.data.lists import read_list
from wakeheads.stages.conditions import is_filler

AUDIO_SECONDS, WORD_EVERY_SECONDS = 600, 20
STEP_SECONDS, STEPS_PER_PING = CHUNK / RATE, 12
MOST_LAG_SECONDS, MOST_GROWTH = 1.0, 1.05


def audio_with_words(list_path: Path) -> np.ndarray:
    """(steps, 1280): unbroken speech, with one of the list's other clips in it now and then."""
    audio, data = unbroken_speech(list_path, AUDIO_SECONDS), read_list(list_path)
    words = [utterance for utterance in data.utterances if not is_filler(utterance)]
    random = np.random.default_rng(0)
    for start in range(0, len(audio), WORD_EVERY_SECONDS * RATE) if words else ():
        word = read_audio(source_of(data, words[random.integers(len(words))]), RATE)[: WORD_EVERY_SECONDS * RATE]
        audio[start : start + len(word)] = word.clip(-1, 1) * 32767
    return audio.reshape(-1, CHUNK)


def wire(*events: Event) -> bytes:
    written = io.BytesIO()
    for event in events:
        write_event(event, written)
    return written.getvalue()


async def stream(port: int, steps: list[bytes], begin: float, lags: list[float]) -> int:
    """Sends each step when it is due, and returns the number of detections."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    pings: deque[float] = deque()

    async def send() -> None:
        writer.write(wire(AudioStart(RATE, 2, 1).event()))
        for number, step in enumerate(steps, 1):
            due = begin + number * STEP_SECONDS
            await asyncio.sleep(due - time.monotonic())
            writer.write(step)
            if number % STEPS_PER_PING == 0:
                pings.append(due)
                writer.write(wire(Ping().event()))

    sender, detections = asyncio.create_task(send()), 0
    for _ in range(len(steps) // STEPS_PER_PING):
        while (event := await async_read_event(reader)) and event.type == "detection":
            detections += 1
        require(event and event.type == "pong", f"the server answered {event}")
        lags.append(time.monotonic() - pings.popleft())
    await sender
    writer.close()
    return detections


def usage(pid: int) -> tuple[float, float]:
    """Resident megabytes and CPU seconds."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    megabytes = int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6
    return megabytes, (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


async def soak(port: int, pid: int, orders: np.ndarray, audio: np.ndarray) -> tuple[list[int], list[float], np.ndarray]:
    """Each stream's detections, every lag, and the server's usage at each tenth of the run."""
    chunks = [step.reshape(-1, RATE // 100) for step in audio]
    steps = [wire(*(AudioChunk(RATE, 2, 1, chunk.tobytes()).event() for chunk in own)) for own in chunks]
    plans = [[steps[index] for index in order] for order in orders]
    begin, lags, usages = time.monotonic() + 1, [], []
    phases = np.linspace(0, STEP_SECONDS, len(plans), endpoint=False)
    streams = asyncio.gather(
        *(stream(port, plan, begin + phase, lags) for plan, phase in zip(plans, phases, strict=True))
    )
    for moment in np.linspace(0, orders.shape[1] * STEP_SECONDS, 11):
        await asyncio.sleep(begin + moment - time.monotonic())
        usages.append(usage(pid))
    return await streams, lags, np.array(usages)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list", type=Path, help="a list with long filler clips, and clips of the keywords")
    parser.add_argument("--model", type=Path, action="append", help="as for serve")
    parser.add_argument("--streams", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=600)
    arguments = parser.parse_args()
    audio, detector = audio_with_words(arguments.list), Detector(arguments.model)
    count = max(round(arguments.seconds / STEP_SECONDS / STEPS_PER_PING), 1) * STEPS_PER_PING
    firsts = np.linspace(0, len(audio), arguments.streams, endpoint=False).astype(int)
    orders = (firsts[:, None] + np.arange(count)) % len(audio)

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [sys.executable, "-m", "wakeheads", "serve", "--uri", f"tcp://127.0.0.1:{port}"]
    command += [f"--model={model}" for model in arguments.model or ()]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        try:
            assert server.stderr
            require(b"serving" in (line := server.stderr.readline()), f"the server said {line!r}")
            threading.Thread(target=server.stderr.read, daemon=True).start()  # A full pipe would stop it.
            run = asyncio.wait_for(soak(port, server.pid, orders, audio), 2 * arguments.seconds + 60)
            detections, lags, usages = asyncio.run(run)
        finally:
            server.kill()

    megabytes, cores = usages[1:, 0], (usages[-1, 1] - usages[0, 1]) / (count * STEP_SECONDS)
    median, late, worst = 1000 * np.quantile(lags, [0.5, 0.99, 1])
    print(
        f"{arguments.streams} streams for {count * STEP_SECONDS:.0f} s: {sum(detections)} detections, {cores:.2f} cores"
    )
    print(f"Lag: median {median:.0f} ms, 99th percentile {late:.0f} ms, longest {worst:.0f} ms")
    print(f"MB after each tenth: {' '.join(f'{size:.0f}' for size in megabytes)}")
    for number in range(0, arguments.streams, 10):
        alone = detector.new_stream().process(audio[orders[number]].ravel())
        require(len(alone) == detections[number], f"stream {number} had other detections than it has alone")
    require(worst < 1000 * MOST_LAG_SECONDS, "the server fell behind")
    require(megabytes[-1] < MOST_GROWTH * megabytes[4], "its memory grew in the second half")


if __name__ == "__main__":
    main()
