import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

/** @param {string} [microphone] A WAV file, which plays in a loop. */
export const launch = (microphone) =>
  chromium.launch({
    executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    args: ["--use-fake-ui-for-media-stream", "--use-fake-device-for-media-stream"].concat(
      microphone ? `--use-file-for-fake-audio-capture=${microphone}` : [],
    ),
  });
