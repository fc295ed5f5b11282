"""A tiny encoder and verifier of the shapes that `create` gives, and the rules for them, written slowly."""

import numpy as np
import onnxruntime

from tests.sounds import sound
from wakeheads.backbones.engines.compiled import CompiledEngine
from wakeheads.backbones.engines.layers import Layer, Operation, Relu
from wakeheads.formats.onnx_builder import Graph
from wakeheads.frontend.settings import FeatureSettings
from wakeheads.metrics import Tail
from wakeheads.stream.contents import DetectorFile, KeywordHead, Peaks, VerifierHead, Veto
from wakeheads.stream.models import Logits

SETTINGS = FeatureSettings(num_mel_bins=48, left_context=5, frame_skip=4)
EXCERPT, PARTS = 32_000, 25
TAIL = Tail(hours=10, logits=(-1.0, 1.0, 3.0), rates=(100.0, 1.0, 0.01), errors=(0.1, 0.3, 1.0))

_random = np.random.default_rng(5)
AUDIO = (np.concatenate([sound(_random, 0.9, word) for word in (0, -1, 1, 0, 0)]) * 32768).astype(np.int16)
LONG_AUDIO = np.concatenate([sound(_random, 0.5, word % 3 - 1) for word in range(40)])


def in_chunks(detector, samples, size):
    found = [hit for start in range(0, len(samples), size) for hit in detector.process(samples[start : start + size])]
    return sorted(found + detector.flush(), key=lambda hit: (hit.time, hit.head))


def encoder(keywords, seed, trunk_seed=0, settings=SETTINGS):
    def layer(random, operation, shape, source, **wiring):
        weight = random.normal(0, np.prod(shape[:-1]) ** -0.5, shape).astype(np.float32)
        if random is trunk:  # As the shipped encoder's are, which has the engine read them as float16.
            weight = weight.astype(np.float16).astype(np.float32)
        return Layer(operation, weight, np.zeros(shape[-1], np.float32), source, **wiring)

    trunk, own = np.random.default_rng(trunk_seed), np.random.default_rng(seed)
    centre = np.full((1, settings.dim), 0.5, np.float32), np.full(settings.dim, -8, np.float32)
    layers = [
        Layer(Operation.DEPTHWISE, *centre, source=0),
        layer(trunk, Operation.DENSE, (1, settings.dim, 24), 1),
        layer(trunk, Operation.DEPTHWISE, (4, 24), 2, relu=Relu.BEFORE_SKIP, skip=2),
        layer(own, Operation.DENSE, (6, 24, keywords), 3, dilation=2),
    ]
    return CompiledEngine(settings, layers)


def verifier(scale=100.0):
    """The loudness of each 80 ms of the excerpt."""
    graph = Graph()
    parts = graph.op("Reshape", graph.op("Abs", "samples"), [PARTS, -1])
    graph.op("Mul", graph.op("ReduceMean", parts, axes=[1]), scale, name="states")
    return graph.model("loudness", {"samples": [EXCERPT]}, {"states": [PARTS, 1]}).SerializeToString()


def detector_file(names=("a", "b"), seed=1, verified=True, quantile=0.9, trunk_seed=0, settings=SETTINGS):
    """Its gates let through the peaks over that `quantile` of `LONG_AUDIO`'s logits."""
    engine, random = encoder(len(names), seed, trunk_seed, settings), np.random.default_rng(seed)
    gates, heads = np.quantile(logits_of(engine, LONG_AUDIO), quantile, axis=0), []
    for column, name in enumerate(names):
        weights = random.normal(0, 0.1, (1 + 2 * (column % 2), PARTS))
        weights -= weights.mean(axis=1, keepdims=True)
        vetoes = [Veto(own.tolist(), 0.1, stride=2) for own in np.random.default_rng(0).normal(0, 0.02, (2, 9))]
        check = VerifierHead(weights.ravel().tolist(), -0.3 * gates[column], 0.3, vetoes=vetoes[: 2 * (column % 2)])
        heads.append(
            KeywordHead(
                name=name,
                keyword=f"<{name.upper()}>",
                column=column,
                proposer=Peaks(float(gates[column]), before=3, after=2),
                verifier=check if verified else None,
                threshold=0.0 if verified else float(gates[column]) + 0.1,
                window_shift=25,
                tail=TAIL,
            )
        )
    return DetectorFile(engine, tuple(heads), verifier() if verified else None)


def logits_of(engine, samples):
    layers = engine.network.layers
    return CompiledEngine(engine.settings, layers, Logits(layers[-1].outputs)).batch([samples])[0]


def slow_candidates(file, samples):
    """(head, frame, logit) for each, and the number of verifications."""
    z, proposals = logits_of(file.engine, samples), []
    for number, head in enumerate(file.heads):
        own, peaks = z[:, head.column].tolist(), head.proposer
        for t, value in enumerate(own):
            earlier, later = own[max(t - peaks.before, 0) : t], own[t + 1 : t + 1 + peaks.after]
            if value >= peaks.gate and all(value > v for v in earlier) and all(value >= v for v in later):
                needed = (t + peaks.after) * 640 + 400
                proposals.append((int(np.ceil(needed / 1280)) * 1280, number, t, value))
    if not file.verifier:
        return sorted(proposal[1:] for proposal in proposals), 0
    padded = np.pad(samples, EXCERPT)
    found, runs = [], set()
    for number, head in enumerate(own.verifier for own in file.heads):
        tokens, last_end = 8 * 16_000, 0
        for end in sorted({proposal[0] for proposal in proposals if proposal[1] == number}):
            tokens, last_end = min(tokens + end - last_end, 8 * 16_000), end
            if tokens < 16_000:
                continue
            tokens -= 16_000
            runs.add(end)
            loudness = 100 * np.abs(padded[end : end + EXCERPT]).reshape(PARTS, -1).mean(axis=1)
            best = max(
                loudness @ weight
                + min([0, *(loudness[: PARTS - place * v.stride][-9:] @ v.weight + v.bias for v in head.vetoes)])
                for place, weight in enumerate(np.reshape(head.weight, (-1, PARTS)))
            )
            for _, _, t, value in (proposal for proposal in proposals if proposal[:2] == (end, number)):
                found.append((number, t, best + head.bias + head.proposer_weight * value))
    return sorted(found), len(runs)


def run_graph(path, samples):
    """(calls, keywords) detections, by ONNX Runtime alone."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    state = {given.name: np.zeros(given.shape, np.float32) for given in session.get_inputs()[1:]}
    found = []
    for chunk in calls_of(samples):
        detections, *rest = session.run(
            ["detections", *(f"next_{name}" for name in state)], {"samples": chunk, **state}
        )
        state = dict(zip(state, rest, strict=True))
        found.append(detections)
    return np.array(found)


def calls_of(samples):
    return samples[: len(samples) // 1280 * 1280].astype(np.float32).reshape(-1, 1280)


def assert_graph_fires_with(detector, path, samples):
    expected = np.zeros((len(samples) // 1280, len(detector.keywords)))
    for call, chunk in enumerate(calls_of(samples)):
        for hit in detector.process(chunk):
            column = detector.keywords.index(hit.keyword)
            expected[call, column] = max(expected[call, column], hit.score, 1e-9)
    found = run_graph(path, samples)
    assert expected.any()
    np.testing.assert_array_equal(found > 0, expected > 0)
    np.testing.assert_allclose(found, expected, atol=2e-3)
