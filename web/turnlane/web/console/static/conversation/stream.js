// Reads a session's server-sent events. EventSource cannot send the key, so this uses fetch.

import { parseJson } from "../api.js";
import { pause, untilVisible } from "../polling.js";

// A browser has six HTTP/1.1 connections to a host for all its tabs. Were they all streams, every call would hang.
const STREAM_SLOTS = 4;
const VISIT_MILLISECONDS = 500;
// The server sends a keep-alive every 10 s, so this much silence is a dead connection.
const SILENCE_MILLISECONDS = 35_000;

/** Runs `work(hasSlot)`. Web Locks count across tabs, but pages served over plain HTTP do not have them. */
async function inSlot(work, slot = 0) {
  if (!navigator.locks || slot === STREAM_SLOTS) return work(!navigator.locks);
  return navigator.locks.request(`turnlane.stream.${slot}`, { ifAvailable: true }, async (lock) =>
    lock ? [await work(true)] : null).then((done) => done ?? inSlot(work, slot + 1));
}

async function* frames(response, onData) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    onData();
    const parts = (rest + chunk.value).split("\n\n");
    rest = parts.pop();
    // Lines end only at \n: JSON may hold U+2028, where a regular expression's line would end.
    for (const part of parts) yield Object.fromEntries(part.split("\n").map((line) => line.split(/: (.*)/s, 2)));
  }
}

/**
 * Calls `onEvent(kind, data)` until the page is left, resuming after every break. A hidden tab holds no
 * connection, and a stream that finds no slot free takes what is new and hangs up. Throws if it cannot resume.
 */
export async function follow(api, path, after, onEvent) {
  let lastId = null;

  async function listen(hasSlot) {
    const hangUp = new AbortController();
    const stop = () => hangUp.abort();
    let timer;
    document.addEventListener("visibilitychange", stop, { signal: hangUp.signal });
    try {
      const query = lastId ? { last_event_id: lastId } : { after };
      const response = await api.until(hangUp.signal).open("GET", path, { query });
      const onData = () => {
        if (hasSlot) clearTimeout(timer);
        timer = setTimeout(stop, hasSlot ? SILENCE_MILLISECONDS : VISIT_MILLISECONDS);
      };
      for await (const { id, event, data } of frames(response, onData)) {
        if (!event) continue;
        lastId = id;
        onEvent(event, parseJson(data));
      }
    } catch (error) {
      if (error.status === 400) throw error;
    } finally {
      clearTimeout(timer);
      stop();
    }
  }

  while (await untilVisible(), !api.signal.aborted) {
    await inSlot(listen);
    await pause(1000);
  }
}
