// The open photo and its active region, and the rendering of both into the page.

import { $, getRadioValue } from "./dom.js";
import { showError } from "./messages.js";
import { showOverlay } from "./overlay.js";
import { showExportSummary, showPanel } from "./panel.js";
import { Previews } from "./previews.js";
import { hasObject, isEdited, isReplaceable } from "./regions.js";
import * as server from "./server.js";
import { Viewer } from "./viewer.js";

const ALL_LAYER_FORMATS = ["psd", "zip"];
const TOOL_HINTS = {
  object: "Click an object, or drag a box round it.",
  material: "Click a material to recolour, retexture or relight it.",
  brush: "Paint the area to edit.",
  eraser: "Select something first, then erase from it.",
  lasso: "Draw round the area to edit.",
};

class Workspace {
  settings = null;
  session = null;
  #activeId = null;
  #isStartingRegion = false;
  #isEncoding = false;
  viewer = new Viewer(() => this.previews.scheduleSharpening());
  previews = new Previews({
    onMetadata: showExportSummary,
    getVisiblePixelCount: () => Math.min(this.viewer.scale * devicePixelRatio, 1) ** 2 * this.viewer.size[0] * this.viewer.size[1],
  });

  // "marks", or the selection tool.
  get tool() {
    return getRadioValue("panel") === "marks" ? "marks" : getRadioValue("tool");
  }

  get canSelectObjects() {
    return this.settings.segmentation === "ready";
  }

  get activeRegion() {
    return this.session?.edits.regions.find(({ id }) => id === this.#activeId);
  }

  // Whether a click on an edited surface starts a region on it, instead of reopening its edit.
  get isStartingRegion() {
    return this.#isStartingRegion && !(this.activeRegion && isEdited(this.activeRegion));
  }

  get renderRequest() {
    return { edits: this.session.edits, layer: getRadioValue("layer"), format: $("#format").value };
  }

  setSession(session) {
    if (this.session) this.session.onUpdate = () => {};
    this.session = session;
    this.previews.clear();
    this.#activeId = session?.edits.regions.at(-1)?.id;
    this.#isStartingRegion = $("#outline").checked = false;
    document.body.classList.toggle("has-photo", Boolean(session));
    document.title = session ? `${session.name} – caffe-intrinsic` : "caffe-intrinsic";
    $("#name").textContent = session?.name ?? "";
    $("#size").textContent = session?.size.join(" × ") ?? "";
    if (!session) return;
    session.onUpdate = (isGesture) => this.refresh(isGesture);
    this.viewer.show(session.size);
  }

  // With an `id` of null, the next selection is a new region.
  activateRegion(id) {
    this.#activeId = id;
    this.#isStartingRegion = id === null;
    $("#outline").checked = true;
    this.refresh();
  }

  // `modify(edits, activeRegion)` alters a copy. A region is outlined while it is being selected.
  edit(modify, { control, outline = false } = {}) {
    $("#outline").checked = outline;
    showError("");
    this.session?.edit((edits) => modify(edits, edits.regions.find(({ id }) => id === this.#activeId)), control);
  }

  editRegion(modify, options) {
    if (this.activeRegion) this.edit((_, region) => modify(region), options);
  }

  addRegion(fields) {
    this.#isStartingRegion = this.isStartingRegion;
    this.edit((edits, region) => {
      if (region && isReplaceable(region)) edits.regions.splice(edits.regions.indexOf(region), 1);
      this.#activeId = crypto.randomUUID();
      edits.regions.push({ ...structuredClone(this.settings.emptyRegion), ...fields, id: this.#activeId });
    }, { outline: true });
  }

  // `action` is "undo" or "redo". A region that it restores becomes active.
  async restoreSnapshot(action) {
    const { session } = this;
    const previousIds = session.edits.regions.map(({ id }) => id);
    showError("");
    await session.restoreSnapshot(action);
    const restored = session.edits.regions.findLast(({ id }) => !previousIds.includes(id));
    if (session === this.session && restored && !this.activeRegion) {
      this.#activeId = restored.id;
      this.refresh();
    }
  }

  // Encodes the open photo for object selection, in the background, one photo at a time.
  async encodeObjects() {
    if (this.#isEncoding || !this.canSelectObjects) return;
    this.#isEncoding = true;
    for (let session; this.session && session !== this.session; ) {
      session = this.session;
      await server.computeEmbedding(session.id).catch(() => {}); // a selection reports the error
    }
    this.#isEncoding = false;
  }

  #showTool() {
    const { tool } = this;
    document.body.dataset.tool = tool;
    document.body.dataset.segmentation = this.settings.segmentation;
    $("#tool-hint").textContent = TOOL_HINTS[tool] ?? "";
    $("#cursor").style.setProperty("--brush-size", `${$("#brush-size").value}px`);
  }

  refresh(isGesture = false) {
    if (!this.session) return;
    const { session, tool, activeRegion, renderRequest: request } = this;
    const { edits } = session;
    const isOutlined = $("#outline").checked && tool !== "marks";
    this.#showTool();
    $("#undo").disabled = !session.canUndo;
    $("#redo").disabled = !session.canRedo;
    $("#export").textContent = `Export ${ALL_LAYER_FORMATS.includes(request.format) ? "layers" : request.layer}`;
    showPanel(edits, activeRegion, { onActivate: (id) => this.activateRegion(id), canSelectObjects: this.canSelectObjects });
    showOverlay(this.viewer, tool === "marks" ? edits.marks : [], tool === "marks" ? null : activeRegion, isOutlined);
    const progressText = this.#isEncoding && edits.regions.some(hasObject) ? "Finding the objects in this photo…" : "";
    const startsWithDraft = isGesture && session.size[0] * session.size[1] > 2 * this.settings.pixelCounts.draft;
    const outlined = (isOutlined && activeRegion?.id) || null;
    return this.previews.show(session.id, { ...request, outlined }, { progressText, startsWithDraft });
  }
}

export const workspace = new Workspace();
