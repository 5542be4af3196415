// Usage: azure_speech.mjs HOST:PORT KEY. Microsoft's SDK recognizes and speaks through the stand-in.
import assert from "node:assert/strict";
import sdk from "microsoft-cognitiveservices-speech-sdk";

// With Node's own socket, the SDK would put its key in the query, and not in the header that we use.
delete globalThis.WebSocket;

const [address, key] = process.argv.slice(2);
const configure = () => sdk.SpeechConfig.fromHost(new URL(`ws://${address}`), key);

const input = sdk.AudioInputStream.createPushStream(sdk.AudioStreamFormat.getWaveFormatPCM(8000, 16, 1));
input.write(new Int16Array(4000).fill(4000).buffer);
input.close();
const recognizer = new sdk.SpeechRecognizer(configure(), sdk.AudioConfig.fromStreamInput(input));
sdk.PhraseListGrammar.fromRecognizer(recognizer).addPhrase("tickets");
const heard = [];
recognizer.recognized = (_, event) => heard.push(event.result.text);
await new Promise((resolve, reject) => {
  recognizer.sessionStopped = resolve;
  recognizer.canceled = (_, event) => event.errorDetails && reject(new Error(event.errorDetails));
  recognizer.startContinuousRecognitionAsync();
});
recognizer.close();
assert.deepEqual(heard, ["Two tickets."]);

const settings = configure();
settings.speechSynthesisOutputFormat = sdk.SpeechSynthesisOutputFormat.Raw8Khz8BitMonoMULaw;
const synthesizer = new sdk.SpeechSynthesizer(settings, null);
const words = [];
synthesizer.wordBoundary = (_, event) => words.push(event.text);
const ssml = "<speak version='1.0' xml:lang='en-US'><voice name='v'>Hi &amp; bye.</voice></speak>";
const spoken = await new Promise((resolve, reject) => synthesizer.speakSsmlAsync(ssml, resolve, reject));
synthesizer.close();
assert.equal(spoken.audioData?.byteLength, 9 * 480, spoken.errorDetails);
assert.deepEqual(words, ["Hi", "&", "bye."]);
