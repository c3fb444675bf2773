// Opens photos. The URL's fragment is the open photo's id, so that each tab reloads its own.

import { showDisconnection, startPolling } from "./connection.js";
import { bindControls } from "./controls.js";
import { $, createElement, onFileChosen, queryAll, setRadioValue } from "./dom.js";
import { runTask, showError } from "./messages.js";
import { showRecentPhotos } from "./recent.js";
import * as server from "./server.js";
import { flushSessions, openSession } from "./session.js";
import { bindTools } from "./tools.js";
import { workspace } from "./workspace.js";

let latestNavigation = null;

// Runs `load(isCurrent)` with editing disabled, so that no edit reaches a photo that is not on screen.
function navigate(progressText, load) {
  const navigation = (latestNavigation = Symbol());
  const isCurrent = () => navigation === latestNavigation;
  const setInert = (inert) => queryAll(".with-photo").forEach((element) => { element.inert = inert; });
  setInert(true);
  return runTask(progressText, async () => {
    try {
      await load(isCurrent);
    } catch (error) {
      if (error.isDisconnection) showDisconnection(error);
      throw error;
    } finally {
      if (isCurrent()) {
        latestNavigation = null;
        setInert(false);
      }
    }
  });
}

async function closePhoto() {
  workspace.setSession(null);
  history.replaceState(null, "", location.search);
  await showRecentPhotos();
}

async function openPhoto(id, isCurrent) {
  const session = await openSession(id);
  if (!isCurrent()) return;
  if (location.hash !== `#${id}`) history.pushState(null, "", `#${id}`);
  workspace.setSession(session);
  await Promise.all([workspace.previews.showOriginal(id, () => workspace.session === session), workspace.refresh()]);
  workspace.encodeObjects();
}

async function loadSettings() {
  const isFirstLoad = !workspace.settings;
  const settings = (workspace.settings = await server.authenticate());
  workspace.previews.pixelCounts = settings.pixelCounts;
  $("#model").replaceChildren(...settings.models.map((textContent) => createElement("option", { textContent })));
  $("#store-directory").textContent = settings.directory;
  $("#download-model").textContent = `Download (${settings.downloadMegabytes} MB)`;
  if (isFirstLoad && workspace.canSelectObjects) setRadioValue("tool", "object");
}

function openLocation() {
  const id = location.hash.slice(1);
  return navigate(id && "Decomposing…", async (isCurrent) => {
    if (!workspace.settings) await loadSettings();
    try {
      await (id ? openPhoto(id, isCurrent) : closePhoto());
    } catch (error) {
      if (!error.isDisconnection && isCurrent()) await closePhoto();
      throw error;
    }
  });
}

function openFile(file) {
  if (!file || $("dialog[open]")) return;
  showError("");
  navigate(`Decomposing ${file.name}…`, async (isCurrent) => openPhoto(await server.uploadPhoto(file), isCurrent));
}

async function poll(isReconnecting) {
  if (isReconnecting) await loadSettings();
  await flushSessions();
  const { session } = workspace;
  if (latestNavigation || (document.hidden && !isReconnecting)) return;
  if (!session) return isReconnecting ? openLocation() : server.authenticate();
  try {
    await session.synchronise();
  } catch (error) {
    if (error.isDisconnection) throw error;
    showError(error.message);
    if (error.status === 404 && session === workspace.session) await closePhoto();
  }
  if (isReconnecting) {
    workspace.previews.invalidate();
    workspace.refresh();
    workspace.encodeObjects();
  }
}

$("#open").onclick = $("#choose").onclick = () => $("#photo-file").click();
onFileChosen($("#photo-file"), openFile);
document.onpaste = (event) => openFile(event.clipboardData.files[0]);
ondragover = ondragleave = ondrop = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dropping", event.type === "dragover");
  if (event.type === "drop") openFile(event.dataTransfer.files[0]);
};
$("#show-recent").onclick = () => { location.hash = ""; };
onhashchange = () => {
  showError("");
  openLocation();
};

bindControls();
bindTools();
openLocation();
startPolling(poll);
