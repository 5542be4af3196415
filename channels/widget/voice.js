// The `browser_audio` channel's client: the microphone out, and the agent's voice in.

/** Audio starts this far ahead, so that a late frame leaves no gap. */
const LEAD_SECONDS = 0.05;

export class Call {
  /** @type {MediaStream | undefined} */
  #microphone;
  /** @type {WebSocket | undefined} */
  #socket;
  /** @type {AudioContext | undefined} */
  #context;
  /** @type {Set<AudioBufferSourceNode>} */
  #queued = new Set();
  #queuedUntil = 0;
  #isOver = false;

  /**
   * @param {URL} url
   * @param {(text: string) => void} tell
   * @param {(reason: string) => void} ended
   */
  constructor(url, tell, ended) {
    this.tell = tell;
    this.ended = ended;
    this.#dial(url).catch(() => this.end("The microphone is not available."));
  }

  /** @param {string} reason */
  end(reason) {
    for (const track of this.#microphone?.getTracks() ?? []) track.stop();
    if (this.#isOver) return;
    this.#isOver = true;
    this.#socket?.close();
    this.#context?.close();
    this.ended(reason);
  }

  /**
   * A typed turn, which is answered aloud. Gives whether the line was open.
   * @param {string} text
   */
  say(text) {
    return this.#send({ text });
  }

  /** @param {URL} url */
  async #dial(url) {
    this.tell("Calling…");
    this.#microphone = await navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: true } });
    // Hung up while the browser was asking for permission.
    if (this.#isOver) return this.end("");
    this.#socket = new WebSocket(url);
    this.#socket.onclose = () => this.end(this.#context ? "The call has ended." : "The call did not go through.");
    this.#socket.onmessage = ({ data }) => {
      const frame = JSON.parse(data);
      if (frame.type === "handshake") {
        this.#capture(frame.sample_rate).catch(() => this.end("This browser cannot record the call."));
      } else if (frame.audio) {
        this.#play(frame.audio);
      } else if (frame.marker) {
        this.#echoOncePlayed(frame.marker);
      } else if (frame.interruptPlayback) {
        this.#interrupt();
      }
    };
  }

  /** @param {number} sampleRate */
  async #capture(sampleRate) {
    const context = new AudioContext({ sampleRate });
    this.#context = context;
    await context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    const capture = new AudioWorkletNode(context, "capture", { numberOfOutputs: 0 });
    capture.port.onmessage = ({ data }) => this.#send({ audio: btoa(String.fromCharCode(...new Uint8Array(data))) });
    if (this.#microphone) context.createMediaStreamSource(this.#microphone).connect(capture);
    this.tell("Listening.");
  }

  /** @param {string} encoded */
  #play(encoded) {
    const samples = new Int16Array(Uint8Array.from(atob(encoded), (byte) => byte.charCodeAt(0)).buffer);
    this.#enqueue(Float32Array.from(samples, (sample) => sample / 0x8000));
  }

  /** @param {string} marker */
  #echoOncePlayed(marker) {
    this.#enqueue(new Float32Array(1), () => this.#send({ marker }));
  }

  /**
   * @param {Float32Array<ArrayBuffer>} samples
   * @param {() => void} [played]
   */
  #enqueue(samples, played) {
    const context = this.#context;
    if (!context || this.#isOver) return;
    const buffer = new AudioBuffer({ length: samples.length, sampleRate: context.sampleRate });
    buffer.copyToChannel(samples, 0);
    const source = new AudioBufferSourceNode(context, { buffer });
    source.connect(context.destination);
    source.onended = () => this.#queued.delete(source) && played?.();
    if (this.#queuedUntil < context.currentTime) this.#queuedUntil = context.currentTime + LEAD_SECONDS;
    source.start(this.#queuedUntil);
    this.#queuedUntil += buffer.duration;
    this.#queued.add(source);
  }

  #interrupt() {
    for (const source of this.#queued) source.stop();
    this.#queued.clear();
    this.#queuedUntil = 0;
  }

  /** @param {object} frame */
  #send(frame) {
    if (this.#socket?.readyState !== WebSocket.OPEN) return false;
    this.#socket.send(JSON.stringify(frame));
    return true;
  }
}
