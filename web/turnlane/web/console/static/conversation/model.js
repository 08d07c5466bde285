// What the console knows of one session, kept current. It fires "change" at most once a frame.

import { sessionPath } from "../api.js";
import { forgetDraftsOf } from "../drafts.js";
import { pause, poll } from "../polling.js";
import { follow } from "./stream.js";

const PAGE = 100;
const LARGEST_PAGE = 1000;
const MAX_TURN_PAGES = 3;

export const isFinal = (turn) => Boolean(turn.finished_at);

const unlessMissing = (request) => request.catch((error) => (error.status === 404 ? null : Promise.reject(error)));

export class Conversation extends EventTarget {
  error = null;
  #following = new AbortController();
  #refreshes = 0;
  #shownRefresh = 0;
  #refreshIsDue = false;
  #drawIsDue = false;
  #exists = false;

  /** With `diagnosed`, it also keeps the server's `diagnosis`. With `hit`, {message, turn}, it loads back to there.
   * With `asCustomer`, whoever is at the console is the one who chats. */
  constructor(api, id, { diagnosed = false, hit = null, asCustomer = false } = {}) {
    super();
    Object.assign(this, { api, id, diagnosed, hit, asCustomer });
    this.#forget();
    poll(api.signal, 3, () => (this.loaded ? this.refresh() : this.#load()), (error) => {
      this.error = error;
      this.#changed();
    });
  }

  get hasEarlier() {
    return Boolean(this.earlierMessages || this.earlierTurns);
  }

  get orderedTurns() {
    return [...this.turns.values()].sort((one, other) => one.seq - other.seq);
  }

  /** The turn that the rest of the session's queue waits for. */
  get head() {
    return this.orderedTurns.find((turn) => !isFinal(turn));
  }

  async loadEarlier() {
    await this.#loadMessages();
    await this.#loadTurns();
    this.#changed();
  }

  /** Only the newest deliveries are read unasked. */
  async loadDelivery(turn) {
    const [delivery] = (await this.api.get("/deliveries", { turn_id: turn.id })).data;
    if (delivery) this.deliveries.set(turn.id, delivery);
    this.#changed();
  }

  async submit(rest, body, idempotencyKey) {
    this.#take(await this.api.post(sessionPath(this.id, rest), body, idempotencyKey), { onlyNew: true });
    this.refreshSoon();
  }

  /** Shows the answer to a cancel, a retry or a resend, without waiting for the stream or the poll. */
  showAnswer = (answer) => {
    if (answer.object === "delivery") this.deliveries.set(answer.turn_id, answer);
    else this.#take(answer, { onlyNew: !isFinal(answer) });
    this.refreshSoon();
  };

  async patch(body) {
    await this.api.send("PATCH", sessionPath(this.id), { body });
    await this.refresh();
  }

  /** Reads what the stream does not tell: the session's fields, its deliveries, and why a turn waits. */
  async refresh() {
    const mine = ++this.#refreshes;
    const head = this.head;
    const [session, deliveries, turn, diagnosis, pending] = await Promise.all([
      unlessMissing(this.api.get(sessionPath(this.id))),
      this.api.get("/deliveries", { session_id: this.id, limit: PAGE }),
      head?.status === "queued" && unlessMissing(this.api.get(`/turns/${head.id}`)),
      this.diagnosed && unlessMissing(this.api.get(sessionPath(this.id, "/diagnosis"))),
      this.orderedTurns.some(({ approvals }) => approvals?.length) && this.api.get("/approvals", { session_id: this.id, status: "pending", order: "asc" }),
    ]);
    // An answer that was overtaken would show an older state.
    if (mine < this.#shownRefresh) return;
    this.#shownRefresh = mine;
    Object.assign(this, { session, diagnosis, pendingApprovals: pending?.data ?? [] });
    this.#noteExists(Boolean(session));
    for (const delivery of deliveries.data) this.deliveries.set(delivery.turn_id, delivery);
    if (turn && this.turns.get(turn.id) === head) this.turns.set(turn.id, turn);
    this.#changed();
    // A callback usually arrives within moments, and the stream does not tell of that.
    if (diagnosis?.findings?.some(({ code, since }) => code === "callback_sending" && Math.abs(Date.now() - new Date(since)) < 3000)) {
      pause(300).then(() => this.refreshSoon());
    }
  }

  refreshSoon = async () => {
    if (this.#refreshIsDue) return;
    this.#refreshIsDue = true;
    await pause(100);
    this.#refreshIsDue = false;
    // The poll reports a failure that lasts.
    await this.refresh().catch(() => {});
  };

  /** A hidden tab has no stream, and learns of an erasure only when it next reads the session. */
  #noteExists(exists) {
    if (this.#exists && !exists) {
      forgetDraftsOf(this.api.scope, this.id);
      this.dispatchEvent(new Event("erased"));
    }
    this.#exists = exists;
  }

  #forget() {
    this.#following.abort();
    this.#following = new AbortController();
    Object.assign(this, {
      loaded: false, session: null, diagnosis: null, rows: [], turns: new Map(), liveText: new Map(), deliveries: new Map(),
      pendingApprovals: [],
      // Cursors: undefined before the first page, null after the last.
      earlierMessages: undefined, earlierTurns: undefined,
    });
  }

  async #load() {
    this.#forget();
    // Messages come first: the stream starts after the last of them, and tells all that happens meanwhile.
    await Promise.all([this.#loadMessages(), this.refresh()]);
    await this.#loadTurns();
    while (this.hit && this.hasEarlier && !this.#hasHit()) {
      await this.#loadMessages(LARGEST_PAGE);
      await this.#loadTurns(LARGEST_PAGE);
    }
    this.loaded = true;
    if (this.orderedTurns.some(({ approvals }) => approvals?.length)) this.refreshSoon();
    const api = this.api.until(this.#following.signal);
    follow(api, sessionPath(this.id, "/events"), this.rows.at(-1)?.id, (kind, data) => this.#onEvent(kind, data))
      .catch(() => (this.loaded = false));
  }

  /** The input of a turn that failed is in no message, and is shown only once the messages before it are. */
  #hasHit() {
    const first = this.earlierMessages ? this.turns.get(this.rows[0].turn_id)?.seq : 0;
    return this.rows.some(({ id }) => id === this.hit.message) || this.turns.get(this.hit.turn)?.seq > first;
  }

  async #readPage(rest, after, limit) {
    const page = await unlessMissing(this.api.get(sessionPath(this.id, rest), { order: "desc", limit, after }));
    return [page?.data.reverse() ?? [], page?.has_more ? page.last_id : null];
  }

  async #loadMessages(limit = PAGE) {
    if (this.earlierMessages === null) return;
    const [rows, cursor] = await this.#readPage("/messages", this.earlierMessages, limit);
    [this.rows, this.earlierMessages] = [[...rows, ...this.rows], cursor];
  }

  /** Back to the turn of the earliest loaded message. Failed turns store none, so the lists differ in step. */
  async #loadTurns(limit = PAGE) {
    for (let pages = 0; pages < MAX_TURN_PAGES && this.earlierTurns !== null; pages++) {
      if (this.earlierMessages && this.turns.has(this.rows[0].turn_id)) return;
      const [turns, cursor] = await this.#readPage("/turns", this.earlierTurns, limit);
      for (const turn of turns) if (!this.turns.has(turn.id)) this.turns.set(turn.id, turn);
      this.earlierTurns = cursor;
    }
  }

  /** The stream often outruns the answer to a submit, which then must not put the turn back to queued. */
  #take(turn, { onlyNew } = {}) {
    const known = this.turns.get(turn.id);
    if (!known || !(onlyNew || isFinal(known))) this.turns.set(turn.id, turn);
    this.#changed();
  }

  #onEvent(kind, data) {
    if (kind === "delta" || kind === "reset") {
      this.liveText.set(data.turn_id, kind === "delta" ? (this.liveText.get(data.turn_id) ?? "") + data.text : "");
    } else if (kind === "message") {
      this.rows.push(data);
    } else if (kind === "status" || kind === "done") {
      this.#take(data);
      if (kind === "done") this.liveText.delete(data.id);
      this.refreshSoon();
    } else if (kind === "replaced") {
      this.rows = this.rows.filter((row) => !data.turn_ids.includes(row.turn_id));
      for (const id of data.turn_ids) {
        if (this.turns.has(id)) this.turns.set(id, { ...this.turns.get(id), replaced_by: data.turn_id });
      }
    } else if (kind === "erased") {
      this.#noteExists(false);
      this.#forget();
    }
    this.#changed();
  }

  #changed() {
    if (this.#drawIsDue) return;
    this.#drawIsDue = true;
    requestAnimationFrame(() => {
      this.#drawIsDue = false;
      this.dispatchEvent(new Event("change"));
    });
  }
}
