// Requests to the server. Each run of it has a new key, which its tabs share through localStorage.

const KEY_ITEM = "caffe-intrinsic:key";
let key = new URLSearchParams(location.search).get("key") ?? "";

export class ServerError extends Error {
  // `status` is 0 if there was no response.
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  get isDisconnection() {
    return this.status === 0 || this.status === 403;
  }
}

const getUrl = (path, query = {}) => `api/${path}?${new URLSearchParams({ key, ...query })}`;

async function sendRequest(method, path, body, query) {
  let response, content;
  try {
    response = await fetch(getUrl(path, query), { method, body });
    content = await response.arrayBuffer();
  } catch {
    throw new ServerError("The server does not respond", 0);
  }
  if (!response.ok) throw new ServerError(new TextDecoder().decode(content), response.status);
  return { content, ...JSON.parse(response.headers.get("Metadata")) };
}

const requestJson = async (...request) => JSON.parse(new TextDecoder().decode((await sendRequest(...request)).content));

// Checks this tab's key or else the newest tab's, and returns the server's settings.
export async function authenticate() {
  try {
    const settings = await requestJson("GET", "settings");
    localStorage.setItem(KEY_ITEM, key);
    if (location.search !== `?key=${key}`) history.replaceState(null, "", `?key=${key}${location.hash}`);
    return settings;
  } catch (error) {
    const sharedKey = localStorage.getItem(KEY_ITEM) ?? key;
    if (error.status !== 403 || sharedKey === key) throw error;
    key = sharedKey;
    return authenticate();
  }
}

export const downloadSegmentationModel = () => requestJson("POST", "segmentation-model");
export const listPhotos = () => requestJson("GET", "photos");
export const uploadPhoto = (file) => requestJson("POST", "photos", file, { name: file.name });
export const deletePhoto = (id) => requestJson("DELETE", `photos/${id}`);
export const getThumbnailUrl = (id) => getUrl(`photos/${id}/thumbnail`);
export const getDocument = (id) => requestJson("GET", `photos/${id}`);
export const updateDocument = (id, action, change) => requestJson("POST", `photos/${id}/${action}`, JSON.stringify(change));
export const uploadAsset = (id, collection, file) => requestJson("POST", `photos/${id}/${collection}`, file, { name: file.name });
export const computeEmbedding = (id) => requestJson("POST", `photos/${id}/embedding`);
export const renderOriginal = (id, resolution) => sendRequest("GET", `photos/${id}/original`, null, { resolution });
export const render = (id, endpoint, request) => sendRequest("POST", `photos/${id}/${endpoint}`, JSON.stringify(request));
