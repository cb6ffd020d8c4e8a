// The console on a running gateway, which answers over HTTP.

import { start } from "./app.js";
import { pathOf, withQuery } from "./session.js";

const TIMEOUT_MS = 10000;
// Wherever a proxy has put the gateway, this file is one folder down from its root.
const root = new URL("..", import.meta.url).pathname;

async function request(method, path, body) {
  const options = { method, body: JSON.stringify(body), keepalive: method !== "GET", signal: AbortSignal.timeout(TIMEOUT_MS) };
  // `location.origin` never holds a password, which fetch would refuse.
  const response = await fetch(`${location.origin}${root}api/${path}`, options).catch(() => {
    throw new Error("The gateway does not answer.");
  });
  if (response.status === 401) throw Object.assign(new Error("The gateway wants a new login."), { isLogin: true });
  if (response.status === 204 || (response.status === 404 && method === "GET")) return null;
  if (response.ok) return response.json();
  const isOurs = response.headers.get("content-type")?.startsWith("text/plain");
  throw new Error(isOurs ? await response.text() : "The gateway does not answer.");
}

start({
  isLive: true,
  root,
  location: () => location.pathname.slice(root.length) + location.search,
  get: (path, query) => request("GET", withQuery(path, query)),
  send: request,
  snapshot: ({ id }) => `${root}api/${pathOf("incidents", id)}/picture`,
  clip: ({ id }) => `${root}api/${pathOf("incidents", id)}/clip`,
});
