// Keeps the image up to date: a draft while a slider moves, then the working resolution, then what the zoom needs.

import { $ } from "./dom.js";
import { runTask } from "./messages.js";
import * as server from "./server.js";

const DRAFT_DURATION = 120; // ms without a change, before a draft is replaced
const SHARPEN_DELAY = 700; // ms
const MAX_MAGNIFICATION = 1.3; // of a preview's pixels, before the next resolution is loaded
const STILL_RESOLUTIONS = ["working", "sharp", "full"];
const TRANSPARENT_LABEL = 255;

// Decodes `jpeg`, and shows it in `image` if `isCurrent()`. Returns whether it did.
async function showJpeg(image, jpeg, isCurrent) {
  const next = Object.assign(new Image(), { src: URL.createObjectURL(new Blob([jpeg], { type: "image/jpeg" })) });
  await next.decode();
  const isShown = isCurrent();
  URL.revokeObjectURL(isShown ? image.src : next.src);
  if (isShown) image.src = next.src;
  return isShown;
}

export class Previews {
  #latest = null; // { id, request }
  #isRunning = false;
  #regionMap = null;
  #resolutions = { after: 0, before: 0 }; // indices into STILL_RESOLUTIONS, as last requested
  #isSharpening = false;
  #timer;
  #onChange = () => {};
  pixelCounts = {};

  // `getVisiblePixelCount` returns how many pixels of the whole image the zoom can show.
  constructor({ onMetadata, getVisiblePixelCount }) {
    Object.assign(this, { onMetadata, getVisiblePixelCount });
  }

  clear() {
    this.#latest = this.#regionMap = null;
    this.#resolutions.before = 0;
    for (const image of [$("#after"), $("#before")]) image.removeAttribute("src");
  }

  async showOriginal(id, isCurrent, resolution = "working") {
    await showJpeg($("#before"), (await server.renderOriginal(id, resolution)).content, isCurrent);
  }

  // Renders `request` again, even if it is unchanged.
  invalidate() {
    if (this.#latest) this.#latest = { id: this.#latest.id };
  }

  // One request at a time. Requests that are outdated while they wait are dropped.
  async show(id, request, { progressText, startsWithDraft }) {
    if (id === this.#latest?.id && JSON.stringify(request) === JSON.stringify(this.#latest.request)) return;
    this.#latest = { id, request, startsWithDraft };
    this.#onChange();
    if (this.#isRunning) return;
    this.#isRunning = true;
    for (let current; this.#latest?.request && current !== this.#latest; ) {
      current = this.#latest;
      await runTask(progressText, async () => {
        if (current.startsWithDraft) await this.#loadDraft(current);
        if (current === this.#latest) await this.#loadPreview(current);
      });
    }
    this.#isRunning = false;
    this.scheduleSharpening();
  }

  // Returns at the next change, or after DRAFT_DURATION.
  async #loadDraft(current) {
    const { content } = await server.render(current.id, "preview", { ...current.request, resolution: "draft" });
    await showJpeg($("#after"), content, () => current.id === this.#latest?.id);
    if (current !== this.#latest) return;
    await new Promise((resolve) => {
      this.#onChange = resolve;
      setTimeout(resolve, DRAFT_DURATION);
    });
  }

  async #loadPreview({ id, request }) {
    const { content, mapSize, ...metadata } = await server.render(id, "preview", request);
    const jpegLength = content.byteLength - mapSize[0] * mapSize[1];
    if (!(await showJpeg($("#after"), new Uint8Array(content, 0, jpegLength), () => id === this.#latest?.id))) return;
    this.#resolutions.after = 0;
    this.#regionMap = { labels: new Uint8Array(content, jpegLength), size: mapSize, regions: request.edits.regions };
    this.onMetadata(metadata);
  }

  // Returns what the preview shows at `point` of an image of `size`.
  hitTest(point, size) {
    if (!this.#regionMap) return {};
    const { labels, size: mapSize, regions } = this.#regionMap;
    const [x, y] = point.map((value, axis) => Math.floor(((value + 0.5) * mapSize[axis]) / size[axis]));
    const label = labels[y * mapSize[0] + x];
    return { isTransparent: label === TRANSPARENT_LABEL, regionId: regions[label - 1]?.id };
  }

  scheduleSharpening() {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#sharpen(), SHARPEN_DELAY);
  }

  async #sharpen() {
    const current = this.#latest;
    if (this.#isRunning || this.#isSharpening || !current?.request) return;
    const requiredCount = this.getVisiblePixelCount() / MAX_MAGNIFICATION ** 2;
    const requiredIndex = STILL_RESOLUTIONS.slice(0, -1).filter((name) => this.pixelCounts[name] < requiredCount).length;
    const side = $("#compare").checked && this.#resolutions.after >= requiredIndex ? "before" : "after";
    if (this.#resolutions[side] >= requiredIndex) return;
    const index = this.#resolutions[side] + 1; // one level at a time, as the last takes seconds
    const resolution = STILL_RESOLUTIONS[index];
    this.#resolutions[side] = index;
    this.#isSharpening = true;
    try {
      if (side === "before") {
        await this.showOriginal(current.id, () => current.id === this.#latest?.id, resolution);
      } else {
        const { content } = await server.render(current.id, "preview", { ...current.request, resolution });
        await showJpeg($("#after"), content, () => current === this.#latest);
      }
    } catch {
      // The working preview stays, and its request has shown any error.
    }
    this.#isSharpening = false;
    this.scheduleSharpening();
  }
}
