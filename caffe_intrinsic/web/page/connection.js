// Polls the server, and says so when it has stopped or restarted.

import { $ } from "./dom.js";
import { showStatus } from "./messages.js";

const POLL_INTERVAL = 1000; // ms
const STOPPED_MESSAGE =
  "The editor has stopped. Your edits are kept. Run caffe-intrinsic edit again, and open the address that it prints.";
const RESTARTED_MESSAGE =
  "The editor was restarted, and has a new address. Your edits are kept. Open the address that it printed, and this tab reconnects too.";

const dialog = $("#disconnected");
dialog.oncancel = (event) => event.preventDefault();

export function showDisconnection(error) {
  dialog.firstElementChild.textContent = error.status === 403 ? RESTARTED_MESSAGE : STOPPED_MESSAGE;
  if (!dialog.open) dialog.showModal();
}

// Calls `poll(isReconnecting)` at intervals. It may throw a ServerError.
export async function startPolling(poll) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL));
    const isReconnecting = dialog.open;
    try {
      await poll(isReconnecting);
    } catch (error) {
      if (error.isDisconnection) showDisconnection(error);
      else reportError(error);
      continue;
    }
    if (isReconnecting) {
      dialog.close();
      showStatus("Reconnected to the editor. Your edits are as you left them.");
    }
  }
}
