// Runs on the audio thread, and posts the microphone as 20 ms frames of 16-bit samples.

/**
 * TypeScript has no types for a worklet's globals.
 * @type {{
 *   sampleRate: number,
 *   AudioWorkletProcessor: new () => {port: MessagePort},
 *   registerProcessor: (name: string, processor: unknown) => void,
 * }}
 */
const worklet = /** @type {never} */ (globalThis);

class Capture extends worklet.AudioWorkletProcessor {
  #frame = new Int16Array(worklet.sampleRate / 50);
  #filled = 0;

  /** @param {Float32Array[][]} inputs */
  process(inputs) {
    for (const sample of inputs[0]?.[0] ?? []) {
      this.#frame[this.#filled++] = Math.max(-1, Math.min(1, sample)) * 0x7fff;
      if (this.#filled === this.#frame.length) {
        this.port.postMessage(this.#frame.buffer);
        this.#filled = 0;
      }
    }
    return true;
  }
}

worklet.registerProcessor("capture", Capture);
