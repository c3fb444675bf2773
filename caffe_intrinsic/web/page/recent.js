// The list of stored photos.

import { $ } from "./dom.js";
import { runTask } from "./messages.js";
import * as server from "./server.js";

const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function confirmDeletion({ id, name }) {
  if (!confirm(`Delete the edits of ${name}, and the editor's copy of it? Your own file and your exports stay.`)) return;
  runTask("", async () => showPhotos(await server.deletePhoto(id)));
}

function createCard(photo) {
  const card = $("#photo-card").content.cloneNode(true);
  card.querySelector("a").href = `#${photo.id}`;
  card.querySelector("img").src = server.getThumbnailUrl(photo.id);
  card.querySelector("b").textContent = card.querySelector("a").title = photo.name;
  card.querySelector("small").textContent = `${photo.edited ? "Edited" : "Opened"} ${dateFormat.format(photo.time * 1000)}`;
  Object.assign(card.querySelector("button"), { ariaLabel: `Delete ${photo.name}`, onclick: () => confirmDeletion(photo) });
  return card;
}

function showPhotos(photos) {
  $("#recent").hidden = !photos.length;
  $("#recent ul").replaceChildren(...photos.map(createCard));
}

export const showRecentPhotos = async () => showPhotos(await server.listPhotos());
