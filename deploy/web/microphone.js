// Runs on the audio thread, and hands the page one call's samples at a time.
const CALL_SAMPLES = 1280;

registerProcessor("microphone", class extends AudioWorkletProcessor {
  samples = new Float32Array(CALL_SAMPLES);
  filled = 0;

  process([[channel = []]]) {
    for (const sample of channel) {
      this.samples[this.filled++] = sample;
      if (this.filled === CALL_SAMPLES) {
        this.port.postMessage(this.samples);
        this.filled = 0;
      }
    }
    return true;
  }
});
