// What a click or a drag on the image does, for each tool.

import { $, getRadioValue, trackPointer } from "./dom.js";
import { showStatus } from "./messages.js";
import { listBoxCorners, showDraftStroke } from "./overlay.js";
import { excludePoint, hasMaterial, hasObject, includePoint } from "./regions.js";
import { workspace } from "./workspace.js";

const MIN_BOX_SIDE = 6; // screen pixels; a shorter drag is a click
const LASSO_SPACING = 2; // screen pixels between points
const { viewer } = workspace;

// Returns "new", "add", "subtract" or, for the lasso, "intersect".
function getSelectionMode({ shiftKey, altKey }) {
  if (!workspace.activeRegion) return "new";
  const modifierMode = shiftKey && altKey ? "intersect" : shiftKey ? "add" : altKey ? "subtract" : null;
  const mode = modifierMode ?? getRadioValue("selection-mode");
  return mode === "intersect" && workspace.tool !== "lasso" ? "new" : mode;
}

function selectPoint(point, event) {
  const { tool, session, activeRegion } = workspace;
  const { isTransparent, regionId } = workspace.previews.hitTest(point, session.size);
  const mode = getSelectionMode(event);
  if (isTransparent) return;
  if (mode === "new" && !workspace.isStartingRegion && session.edits.regions.some(({ id }) => id === regionId)) {
    workspace.activateRegion(regionId);
  } else if (tool === "object" && !workspace.canSelectObjects) {
    showStatus("Object selection needs its model. See the panel.");
  } else if (mode === "new") {
    workspace.addRegion({ [tool === "object" ? "select_object" : "select"]: [point] });
  } else if (mode === "add") {
    workspace.editRegion((region) => includePoint(region, point, tool), { outline: true });
  } else if (hasObject(activeRegion) || hasMaterial(activeRegion)) {
    workspace.editRegion((region) => excludePoint(region, point, tool), { outline: true });
  } else {
    showStatus("Use the eraser or the lasso to remove part of this region.");
  }
}

function selectBox(box, event) {
  if (getSelectionMode(event) === "add") workspace.editRegion((region) => { region.object_box = box; }, { outline: true });
  else workspace.addRegion({ object_box: box });
}

function createStroke(point, event) {
  const { tool } = workspace;
  const width = tool === "lasso" ? 0 : Math.max(1, Math.round($("#brush-size").value / viewer.scale));
  const stroke = { id: crypto.randomUUID(), width, points: [point] };
  if (tool === "lasso") return { ...stroke, mode: getSelectionMode(event) };
  if (tool !== "marks") return { ...stroke, mode: tool === "eraser" || event.altKey ? "subtract" : "add" };
  const isKeepStroke = getRadioValue("mark-type") === "keep";
  return { ...stroke, colour: isKeepStroke ? null : getRadioValue("mark-colour").split(",").map(Number) };
}

function commitStroke(stroke) {
  if (!stroke.mode) workspace.edit((edits) => edits.marks.push(stroke));
  else if (!stroke.width && stroke.points.length < 3) showStatus("Drag to draw round an area.");
  else if (workspace.activeRegion && stroke.mode !== "new") workspace.editRegion((region) => region.strokes.push(stroke), { outline: true });
  else if (stroke.mode !== "subtract") workspace.addRegion({ strokes: [{ ...stroke, mode: "add" }] });
}

// Calls `onEnd` only if the drag ends on the photo that it began on.
function trackDrag(event, onMove, onEnd) {
  const { session } = workspace;
  trackPointer(event, onMove, () => {
    showDraftStroke(null);
    if (session === workspace.session) onEnd();
  });
}

function startStroke(event) {
  const stroke = createStroke(viewer.getPoint(event), event);
  const spacing = stroke.width / 4 || LASSO_SPACING / viewer.scale;
  const isVisible = (point) => viewer.contains(point, stroke.width / 2);
  const extendStroke = (next) => {
    const [x, y] = viewer.getPoint(next);
    const [lastX, lastY] = stroke.points.at(-1);
    if (Math.hypot(x - lastX, y - lastY) > spacing) stroke.points.push([x, y]);
    showDraftStroke(stroke);
  };
  showDraftStroke(stroke);
  trackDrag(event, extendStroke, () => (!stroke.width || stroke.points.some(isVisible)) && commitStroke(stroke));
}

function startBox(event) {
  const start = viewer.getPoint(event);
  let box = null;
  const resizeBox = (next) => {
    const [[x0, y0], [x1, y1]] = [start, viewer.getPoint(next)].map((point) => viewer.clampPoint(point));
    const isLargeEnough = Math.min(Math.abs(x1 - x0), Math.abs(y1 - y0)) * viewer.scale >= MIN_BOX_SIDE;
    box = isLargeEnough ? [Math.min(x0, x1), Math.min(y0, y1), Math.max(x0, x1) + 1, Math.max(y0, y1) + 1] : null;
    showDraftStroke(box && { points: listBoxCorners(box) });
  };
  trackDrag(event, resizeBox, () => (box ? selectBox(box, event) : viewer.contains(start) && selectPoint(start, event)));
}

const isPointTool = () => ["object", "material"].includes(workspace.tool);

export function bindTools() {
  viewer.onClick = (point, event) => (isPointTool() ? selectPoint(point, event) : commitStroke(createStroke(point, event)));
  viewer.onPress = (event) => {
    if (!isPointTool()) startStroke(event);
    else if (workspace.tool === "object" && workspace.canSelectObjects) startBox(event);
    else return false;
    return true;
  };
}
