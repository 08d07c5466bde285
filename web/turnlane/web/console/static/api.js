// Calls to the public API, with the key and the scope.

export const API_URL = new URL("../v1", import.meta.url).href;

export class ApiError extends Error {
  /** `status` is 0 if no answer came. */
  constructor(status, { message, code }) {
    super(message);
    Object.assign(this, { status, code });
  }
}

export const sessionPath = (id, rest = "") => `/sessions/${encodeURIComponent(id)}${rest}`;

/** crypto.randomUUID is missing from pages served over plain HTTP. */
export const randomHex = (bytes) =>
  Array.from(crypto.getRandomValues(new Uint8Array(bytes)), (byte) => byte.toString(16).padStart(2, "0")).join("");

/** A 64-bit id in a state bag would be shown and exported with other digits, were it made a JavaScript number. */
export const parseJson = (text) =>
  JSON.parse(text, (_, value, context) =>
    (context && Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(context.source) : value));

/** One page's access to the API. `signal` ends its reads when the page is left; writes go on. */
export class Api {
  constructor({ key, scope = "", allScopes = false, signal, onRefusedKey }) {
    Object.assign(this, { key, scope, allScopes, signal, onRefusedKey });
  }

  /** For acting on a row of a list, which may be of another scope than the page. */
  inScope(scope) {
    return new Api({ ...this, scope, allScopes: false });
  }

  until(signal) {
    return new Api({ ...this, signal: AbortSignal.any([this.signal, signal]) });
  }

  get(path, query) {
    return this.send("GET", path, { query });
  }

  post(path, body, idempotencyKey) {
    return this.send("POST", path, { body, headers: idempotencyKey && { "Idempotency-Key": idempotencyKey } });
  }

  async send(method, path, options) {
    return parseJson(await (await this.open(method, path, options)).text());
  }

  async open(method, path, { query = {}, body, headers } = {}) {
    const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
    const signal = method === "GET" ? this.signal : undefined;
    const isJson = body && !(body instanceof FormData);
    const response = await fetch(`${API_URL}${path}${given.size ? `?${given}` : ""}`, {
      method,
      signal,
      cache: "no-store",
      body: isJson ? JSON.stringify(body) : body,
      headers: {
        Authorization: `Bearer ${this.key}`,
        ...(this.scope && { "Turnlane-Scope": encodeURIComponent(this.scope) }),
        ...(isJson && { "Content-Type": "application/json" }),
        ...headers,
      },
    }).catch((error) => {
      throw signal?.aborted ? error : new ApiError(0, { message: "Turnlane cannot be reached. Is it running?" });
    });
    if (response.ok) return response;
    // A proxy's error page is not JSON.
    const problem = (await response.json().catch(() => null))?.error;
    const error = new ApiError(response.status, problem ?? { message: `The server answered ${response.status}.` });
    if (response.status === 401) this.onRefusedKey?.(error);
    throw error;
  }
}
