"""Usage: python detect.py DETECTOR.onnx < 16-bit mono PCM. It needs only onnxruntime and NumPy."""

import json
import sys

import numpy as np
import onnxruntime

session = onnxruntime.InferenceSession(sys.argv[1])
keywords = json.loads(session.get_modelmeta().custom_metadata_map["detector"])["keywords"]
state = {given.name: np.zeros(given.shape, np.float32) for given in session.get_inputs()[1:]}
outputs = ["detections", *(f"next_{name}" for name in state)]

while len(chunk := sys.stdin.buffer.read(2560)) == 2560:
    samples = np.frombuffer(chunk, "<i2").astype(np.float32) / 32768
    detections, *next_state = session.run(outputs, {"samples": samples, **state})
    state = dict(zip(state, next_state, strict=True))
    for index in detections.nonzero()[0]:
        print(keywords[index], detections[index], flush=True)
