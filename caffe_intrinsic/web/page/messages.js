// Progress and errors.

import { $ } from "./dom.js";

const STATUS_DURATION = 5000; // ms
const activeTasks = [];
let statusText = "";
let statusTimer;

function updateStatus() {
  document.body.ariaBusy = activeTasks.length > 0;
  $("#status").textContent = activeTasks.findLast((task) => task.text)?.text ?? statusText;
}

export function showStatus(text) {
  statusText = text;
  updateStatus();
  clearTimeout(statusTimer);
  if (text) statusTimer = setTimeout(showStatus, STATUS_DURATION, "");
}

export function showError(text) {
  $("#error").hidden = !text;
  $("#error span").textContent = text;
}

// Shows `text` while `work` runs, and its error if it fails. connection.js reports disconnections.
export async function runTask(text, work) {
  const task = { text };
  activeTasks.push(task);
  updateStatus();
  try {
    await work();
  } catch (error) {
    if (error.status === undefined) reportError(error);
    if (!error.isDisconnection) showError(error.message);
  } finally {
    activeTasks.splice(activeTasks.indexOf(task), 1);
    updateStatus();
  }
}

$("#error button").onclick = () => showError("");
