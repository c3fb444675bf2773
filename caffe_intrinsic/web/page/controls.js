// Binds the panel, the toolbar and the keyboard to the workspace.

import { $, ARROWS, createElement, getRadioValue, onFileChosen, queryAll, setRadioValue, trackPointer } from "./dom.js";
import { runTask, showStatus } from "./messages.js";
import { buildPanel, readControl } from "./panel.js";
import { setSelector } from "./regions.js";
import * as server from "./server.js";
import { workspace } from "./workspace.js";

const DEFAULT_CORNERS = [[0.3, 0.4], [0.7, 0.4], [0.9, 0.9], [0.1, 0.9]]; // fractions of the image's size
const DOWNLOAD_URL_LIFETIME = 60_000; // ms
const SHORTCUTS = {
  "ctrl+z": "#undo", "ctrl+shift+z": "#redo", "ctrl+y": "#redo", "ctrl+s": "#export", o: "#open",
  1: "[value=photo]", 2: "[value=albedo]", 3: "[value=shading]", 4: "[value=highlights]", c: "#compare",
  w: "[value=object]", s: "[value=material]", b: "[value=brush]", e: "[value=eraser]", l: "[value=lasso]",
  r: "[value=regions]", m: "[value=marks]", n: "#new-region", delete: "#delete-region",
  "+": "#zoom-in", "=": "#zoom-in", "-": "#zoom-out", 0: "#fit", escape: "#error button",
};
const { viewer } = workspace;

function updateRegion(fields, options) {
  setRadioValue("selection-mode", "new");
  workspace.editRegion((region) => Object.assign(region, fields), options);
}

function bindTexture() {
  $("#texture").onclick = () => $("#texture-file").click();
  $("#remove-texture").onclick = () => updateRegion({ texture: null, corners: [], texture_scale: 1 });
  onFileChosen($("#texture-file"), (file) => runTask(`Reading ${file.name}…`, async () => {
    const { session, activeRegion } = workspace; // either may change during the upload
    const texture = await server.uploadAsset(session.id, "textures", file);
    $("#outline").checked = false;
    session.edit(({ regions }) => Object.assign(regions.find(({ id }) => id === activeRegion.id) ?? {}, { texture, recolour: null }));
  }));
  $("#perspective").onchange = ({ target }) => {
    const corners = DEFAULT_CORNERS.map((corner) => corner.map((fraction, axis) => Math.round(fraction * viewer.size[axis])));
    updateRegion({ corners: target.checked ? corners : [], texture_scale: 1 });
  };
  queryAll("#corners button").forEach((control, index) => {
    const moveCorner = (point) => workspace.editRegion((region) => { region.corners[index] &&= point; }, { control });
    control.onpointerdown = (event) => trackPointer(event, (next) => moveCorner(viewer.getPoint(next)));
    control.onkeydown = (event) => {
      if (event.key in ARROWS) moveCorner(viewer.stepPoint(workspace.activeRegion.corners[index], event));
    };
  });
}

function bindRegions() {
  buildPanel((recolour) => updateRegion({ recolour }));
  $("#remove-colour").onclick = () => updateRegion({ recolour: null });
  $("#new-region").onclick = () => workspace.activateRegion(null);
  $("#delete-region").onclick = () => workspace.edit((edits, region) => {
    edits.regions = edits.regions.filter((other) => other !== region);
  });
  for (const type of ["object", "material"]) {
    $(`#use-${type}`).onchange = ({ target }) =>
      workspace.editRegion((region) => setSelector(region, type, target.checked), { outline: true });
  }
  $("#load-mask").onclick = () => $("#mask-file").click();
  onFileChosen($("#mask-file"), (file) => runTask(`Reading ${file.name}…`, async () => {
    const { session } = workspace;
    const mask = await server.uploadAsset(session.id, "masks", file);
    if (session === workspace.session) workspace.addRegion({ mask });
  }));
  $("#download-model").onclick = async ({ target }) => {
    target.disabled = true;
    await runTask("Downloading the segmentation model…", async () => {
      workspace.settings = await server.downloadSegmentationModel();
      workspace.encodeObjects();
      workspace.previews.invalidate();
      workspace.refresh();
    });
    target.disabled = false;
  };
}

function bindDownload(button, endpoint) {
  button.onclick = async () => {
    button.inert = true;
    await runTask("Exporting at full size…", async () => {
      const { content, name } = await server.render(workspace.session.id, endpoint, workspace.renderRequest);
      const link = createElement("a", { href: URL.createObjectURL(new Blob([content])), download: name });
      link.click();
      setTimeout(URL.revokeObjectURL, DOWNLOAD_URL_LIFETIME, link.href);
      showStatus(`Saved ${name} to your downloads`);
    });
    button.inert = false;
  };
}

function bindViews() {
  for (const control of queryAll("[name=layer], #outline, #format, #brush-size")) control.oninput = () => workspace.refresh();
  for (const control of queryAll("[name=tool]")) {
    control.oninput = () => {
      setRadioValue("selection-mode", "new");
      $("#outline").checked ||= ["brush", "eraser"].includes(control.value);
      workspace.refresh();
    };
  }
  // Marks change the albedo and not the photo, so each panel starts on the layer that shows its effect.
  for (const control of queryAll("[name=panel]")) {
    control.oninput = () => {
      setRadioValue("layer", getRadioValue("panel") === "marks" ? "albedo" : "photo");
      workspace.refresh();
    };
  }
  $("#compare").oninput = () => workspace.previews.scheduleSharpening();
  $("#zoom-in").onclick = () => viewer.zoom(1.5);
  $("#zoom-out").onclick = () => viewer.zoom(1 / 1.5);
  $("#fit").onclick = () => viewer.fit();
}

function handleShortcut(event) {
  const hasControlKey = event.ctrlKey || event.metaKey;
  const name = (hasControlKey ? (event.shiftKey ? "ctrl+shift+" : "ctrl+") : "") + event.key.toLowerCase();
  const target = name in SHORTCUTS && $(SHORTCUTS[name]);
  if (!target || !target.checkVisibility() || target.closest("[inert]") || $("dialog[open]")) return;
  if (event.altKey || (!hasControlKey && event.target.matches("select"))) return;
  event.preventDefault();
  target.click();
}

export function bindControls() {
  bindRegions();
  bindTexture();
  bindViews();
  bindDownload($("#export"), "export");
  bindDownload($("#save-marks"), "marks");
  for (const control of queryAll("[data-edit]")) {
    const options = { control: control.type === "checkbox" ? null : control, outline: "outline" in control.dataset };
    control.oninput = () => workspace.edit((edits, region) => readControl(control, edits, region), options);
  }
  $("#clear-marks").onclick = () => workspace.edit((edits) => { edits.marks = []; });
  $("#undo").onclick = () => workspace.restoreSnapshot("undo");
  $("#redo").onclick = () => workspace.restoreSnapshot("redo");
  $("#copy").onclick = () => navigator.clipboard.writeText($("#command").textContent).then(() => showStatus("Copied"));
  onkeydown = handleShortcut;
}
