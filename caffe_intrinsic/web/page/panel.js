// Shows the edit state in the panel's controls.
// A control's data-edit is "edits.<field>" or "region.<field>": the value that it sets.

import { $, createElement, queryAll } from "./dom.js";
import { describeRegion, hasMaterial, hasObject } from "./regions.js";

const SWATCHES = {
  Red: "#b3261e", Yellow: "#d9a520", Green: "#2e7d4f", Blue: "#2a5db0", Black: "#26262a", White: "#d8d8d4",
};
const MARK_COLOURS = {
  Pink: [255, 64, 160], Cyan: [0, 220, 255], Yellow: [255, 220, 0], Green: [60, 230, 90],
  Orange: [255, 130, 30], Violet: [150, 100, 255], White: [255, 255, 255],
};

function resolveBinding(control, edits, region) {
  const [owner, field] = control.dataset.edit.split(".");
  return [{ edits, region }[owner], field];
}

export function readControl(control, edits, region) {
  const [owner, field] = resolveBinding(control, edits, region);
  if (!owner) return;
  if (control.type === "checkbox") owner[field] = control.checked;
  else if (control.type !== "range") owner[field] = control.value;
  else owner[field] = "log2" in control.dataset ? +(2 ** control.value).toPrecision(3) : +control.value;
}

function showControl(control, value) {
  if (control.type === "checkbox") control.checked = value;
  else if (control.type !== "range") control.value = value ?? "#808080";
  else if ("log2" in control.dataset) {
    control.value = Math.log2(value);
    control.ariaValueText = control.nextElementSibling.value = `×${+value.toPrecision(2)}`;
  } else {
    control.value = value;
    control.ariaValueText = control.nextElementSibling.value = `${Math.round(100 * value)}%`;
  }
}

export function buildPanel(onRecolour) {
  for (const [name, value] of Object.entries(SWATCHES)) {
    const properties = { className: "swatch", ariaLabel: name, title: name, value, onclick: () => onRecolour(value) };
    $("#swatches input").before(createElement("button", properties, { background: value }));
  }
  for (const [name, value] of Object.entries(MARK_COLOURS)) {
    const properties = { type: "radio", name: "mark-colour", className: "swatch", ariaLabel: name, value };
    $("#mark-colours").append(createElement("input", properties, { background: `rgb(${value})` }));
  }
  $("#mark-colours input").checked = true;
}

function showRegionButtons(regions, activeRegion, onActivate) {
  const list = $("#regions");
  // The buttons are reused, so that the focus stays.
  while (list.children.length > regions.length) list.lastChild.remove();
  regions.forEach((region, index) => {
    const button = list.children[index] ?? list.appendChild(createElement("button"));
    button.textContent = `${describeRegion(region)} ${index + 1}`;
    button.ariaPressed = region === activeRegion;
    button.onclick = () => onActivate(region.id);
    button.style.setProperty("--colour", region.recolour);
  });
}

const getAssetLabel = (asset) => asset?.replace(/^[0-9a-f]+-/, "");

function showRegion(region, canSelectObjects) {
  for (const swatch of queryAll("#swatches button")) swatch.ariaPressed = swatch.value === (region.recolour ?? "");
  $("#texture").textContent = getAssetLabel(region.texture) ?? "Choose…";
  $("#texture-placement").hidden = $("#remove-texture").hidden = !region.texture;
  $("#perspective").checked = region.corners.length > 0;
  $("#material-options").hidden = !hasMaterial(region);
  $("#selectors").hidden = !hasObject(region) && !(hasMaterial(region) && canSelectObjects);
  // The last remaining selector cannot be removed.
  Object.assign($("#use-object"), { checked: hasObject(region), disabled: !hasMaterial(region) });
  Object.assign($("#use-material"), { checked: hasMaterial(region), disabled: !hasObject(region) });
}

export function showPanel(edits, region, { onActivate, canSelectObjects }) {
  for (const control of queryAll("[data-edit]")) {
    const [owner, field] = resolveBinding(control, edits, region);
    if (owner) showControl(control, owner[field]);
  }
  showRegionButtons(edits.regions, region, onActivate);
  $("#region").hidden = $("#new-region").disabled = !region;
  $("#tool-hint").hidden = Boolean(region);
  $("#clear-marks").disabled = !edits.marks.length;
  $("#save-marks").disabled = !edits.marks.some((mark) => mark.colour);
  if (region) showRegion(region, canSelectObjects);
}

export function showExportSummary({ command, outputName, hasHighlights }) {
  const parts = command.map((textContent) => createElement("span", { textContent }));
  $("#command").replaceChildren(...parts.flatMap((part) => [" ", part]).slice(1));
  $("#output-name").textContent = outputName;
  $("#no-highlights").hidden = hasHighlights;
  $("#remove-highlights").disabled = !hasHighlights;
}
