// Repeating work while a page is open and its tab can be seen.

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export async function untilVisible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

/** Run `task` now, and again `seconds` after each run ends. `report` gets its error, or null if it worked. */
export async function poll(signal, seconds, task, report) {
  while (!signal.aborted) {
    try {
      await task();
      report(null);
    } catch (error) {
      if (!signal.aborted) report(error);
    }
    await pause(seconds * 1000);
    await untilVisible();
  }
}
