import * as ort from "./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs";

const model = document.getElementById("model");
const button = document.getElementById("listen");
const status = document.getElementById("status");
const list = document.getElementById("detections");
let detector, stopListening;

async function loadDetector(bytes) {
  // The runtime does not show a model's metadata. This entry is plain text at the file's end.
  const ending = new TextDecoder().decode(bytes.slice(-65536));
  const summary = ending.match(/\{"keywords": \[.*?\], "sample_rate": \d+\}/g)?.at(-1);
  if (!summary) throw new Error("This is not a detector that runs alone. Make one with wakeheads create or export.");
  return { session: await ort.InferenceSession.create(bytes), ...JSON.parse(summary) };
}

// A function from one stream's next 1,280 samples to each keyword's score, which is 0 unless it fired.
function newStream(session) {
  const state = {};
  for (const { name, shape } of session.inputMetadata.slice(1)) {
    state[name] = new ort.Tensor(new Float32Array(shape.reduce((a, b) => a * b)), shape);
  }
  return async (samples) => {
    const outputs = await session.run({ samples: new ort.Tensor(samples), ...state });
    for (const name in state) state[name] = outputs[`next_${name}`];
    return outputs.detections.data;
  };
}

// Starts listening, and returns the function that stops it.
async function listen({ session, keywords, sample_rate: sampleRate }) {
  const unprocessed = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };
  const microphone = await navigator.mediaDevices.getUserMedia({ audio: unprocessed });
  const context = new AudioContext({ sampleRate });
  await context.audioWorklet.addModule("microphone.js");
  const mono = { channelCount: 1, channelCountMode: "explicit", numberOfOutputs: 0 };
  const chunks = new AudioWorkletNode(context, "microphone", mono);
  const detect = newStream(session);
  let turn = Promise.resolve(); // Each call needs the state of the one before.
  chunks.port.onmessage = ({ data }) => {
    turn = turn.then(async () => show(keywords, await detect(data))).catch(report);
  };
  context.createMediaStreamSource(microphone).connect(chunks);
  return () => {
    microphone.getTracks().forEach((track) => track.stop());
    context.close();
  };
}

function show(keywords, scores) {
  scores.forEach((score, index) => {
    if (!score) return;
    const item = document.createElement("li");
    item.textContent = `${keywords[index]} ${score.toFixed(3)} at ${new Date().toLocaleTimeString()}`;
    list.prepend(item);
  });
}

function report(error) {
  status.textContent = error.message ?? String(error);
}

model.onchange = async () => {
  button.disabled = true;
  if (!model.files.length) return;
  try {
    status.textContent = "Loading.";
    detector = await loadDetector(await model.files[0].arrayBuffer());
    status.textContent = `Ready for ${detector.keywords.join(", ")}.`;
    button.disabled = false;
  } catch (error) {
    report(error);
  }
};

button.onclick = async () => {
  button.disabled = true;
  try {
    stopListening = stopListening ? stopListening() : await listen(detector);
    button.textContent = stopListening ? "Stop" : "Listen";
    status.textContent = `${stopListening ? "Listening" : "Ready"} for ${detector.keywords.join(", ")}.`;
    model.disabled = Boolean(stopListening);
  } catch (error) {
    report(error);
  }
  button.disabled = false;
};
