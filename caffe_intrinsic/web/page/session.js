// One photo's edits. The server stores them with their undo history, and merges the changes of all tabs.

import { runTask, showError } from "./messages.js";
import * as server from "./server.js";

const UNSENT_PREFIX = "caffe-intrinsic:unsent:";
const sessions = new Map();

// A gesture is a drag or a run of key presses on one control. All of its changes are one undo step.
let gesture = null;
for (const type of ["pointerdown", "pointerup", "focusin"]) addEventListener(type, () => { gesture = null; }, true);

function getGestureId(control) {
  if (!control) gesture = null;
  else if (gesture?.control !== control) gesture = { control, id: crypto.randomUUID() };
  return gesture?.id ?? null;
}

class Session {
  #document;
  #queue; // of { action, change }, not yet confirmed by the server
  #isSending = false;
  onUpdate = () => {}; // its argument says whether the update is part of a gesture

  constructor(id) {
    this.id = id;
    this.#queue = JSON.parse(localStorage.getItem(UNSENT_PREFIX + id)) ?? [];
    localStorage.removeItem(UNSENT_PREFIX + id);
  }

  get name() {
    return this.#document.name;
  }

  get size() {
    return this.#document.size;
  }

  get edits() {
    return this.#queue.findLast(({ change }) => change)?.change.edits ?? this.#document.edits;
  }

  get canUndo() {
    return this.#document.canUndo || this.#queue.length > 0;
  }

  get canRedo() {
    return this.#document.canRedo || this.#queue.some(({ action }) => action === "undo");
  }

  async load() {
    this.#document = await server.getDocument(this.id);
    await this.flush();
  }

  // `modify` alters a copy of the edits. `control` is the element that is being dragged, if any.
  edit(modify, control = null) {
    const base = this.edits;
    const edits = structuredClone(base);
    modify(edits);
    const gestureId = getGestureId(control);
    const waiting = this.#queue.slice(1).at(-1)?.change; // the first entry may have been sent
    if (gestureId && waiting?.gesture === gestureId) waiting.edits = edits;
    else this.#queue.push({ action: "change", change: { base, edits, gesture: gestureId } });
    this.onUpdate(Boolean(gestureId));
    this.flush();
  }

  // `action` is "undo" or "redo".
  restoreSnapshot(action) {
    gesture = null;
    this.#queue.push({ action });
    return this.flush();
  }

  #adopt(document) {
    if (document.revision >= this.#document.revision) this.#document = document;
  }

  async #sendQueue() {
    while (this.#queue.length) {
      const { action, change } = this.#queue[0];
      try {
        this.#adopt(await server.updateDocument(this.id, action, change));
      } catch (error) {
        // A change is sent again after a disconnection or a failed write. Merging it twice is harmless.
        const canRetry = change && (error.isDisconnection || error.status === 422);
        if (!canRetry) this.#queue.shift();
        if (!error.isDisconnection) showError(`Not saved: ${error.message}`);
        return;
      }
      this.#queue.shift();
    }
  }

  async flush() {
    if (this.#isSending || !this.#queue.length || !this.#document) return;
    this.#isSending = true;
    await runTask("", async () => {
      await this.#sendQueue();
      this.#isSending = false;
      this.onUpdate();
    });
  }

  // Fetches the changes of other tabs.
  async synchronise() {
    const previous = this.#document;
    this.#adopt(await server.getDocument(this.id));
    if (this.#document.revision !== previous.revision) this.onUpdate();
  }

  storeUnsentChanges() {
    const unsent = this.#queue.filter(({ change }) => change);
    if (!unsent.length) return;
    const stored = JSON.parse(localStorage.getItem(UNSENT_PREFIX + this.id)) ?? [];
    localStorage.setItem(UNSENT_PREFIX + this.id, JSON.stringify([...stored, ...unsent]));
    this.#queue = [];
  }
}

export async function openSession(id) {
  if (!sessions.has(id)) sessions.set(id, new Session(id));
  await sessions.get(id).load();
  return sessions.get(id);
}

export const flushSessions = () => Promise.all([...sessions.values()].map((session) => session.flush()));

addEventListener("pagehide", () => sessions.forEach((session) => session.storeUnsentChanges()));
addEventListener("pageshow", (event) => event.persisted && location.reload());
