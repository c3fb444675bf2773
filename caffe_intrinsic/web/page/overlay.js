// Strokes, points and handles over the image.

import { $, createElement } from "./dom.js";

function createShape(tag, points, attributes = {}) {
  const node = document.createElementNS($("#overlay").namespaceURI, tag);
  attributes.points = points.map((point) => point.map((value) => value + 0.5)).join(" ");
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

// `stroke` is a mark or a region's stroke. The first point is repeated, so that a single one leaves a dot.
function createStrokeShape({ colour, mode, width, points }) {
  if (!width) return createShape("polygon", points);
  const style = colour ? { stroke: `rgb(${colour})` } : { class: mode ?? "keep" };
  return createShape("polyline", [points[0], ...points], { ...style, "stroke-width": width });
}

export const listBoxCorners = ([left, top, right, bottom]) => [[left, top], [right, top], [right, bottom], [left, bottom]];

// Shows the stroke that is being drawn, or none.
export function showDraftStroke(stroke) {
  $("#draft").replaceChildren(...(stroke ? [createStrokeShape(stroke)] : []));
}

export function showOverlay(viewer, marks, region, isOutlined) {
  const corners = region?.corners ?? [];
  const boxCorners = isOutlined && region?.object_box ? listBoxCorners(region.object_box) : [];
  $("#shapes").replaceChildren(createShape("polygon", corners), createShape("polygon", boxCorners), ...marks.map(createStrokeShape));
  const fields = region && isOutlined ? ["select", "select_object", "exclude", "exclude_object"] : [];
  $("#points").replaceChildren(...fields.flatMap((field) =>
    region[field].map((point) => viewer.positionMarker(createElement("div", { className: field.split("_")[0] }), point))));
  $("#corners").hidden = !corners.length;
  corners.forEach((corner, index) => viewer.positionMarker($("#corners").children[index], corner));
}
