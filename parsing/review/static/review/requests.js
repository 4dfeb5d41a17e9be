// JSON requests to the review views.

/** An error whose message is for the user. `body` is the response's JSON, if it had any. */
export class RequestError extends Error {
  constructor(message, body = {}) {
    super(message);
    this.body = body;
  }
}

export async function postJson(url, payload = {}) {
  // The cookie, unlike the page's token, is still valid after a new sign-in in another tab.
  const csrfToken = document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";
  const headers = { "Content-Type": "application/json", "X-CSRFToken": csrfToken };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(payload), redirect: "manual" }).catch(() => {
    throw new RequestError("The server cannot be reached. Your edits are still here: try again.");
  });
  if (response.type === "opaqueredirect" || response.status === 403) {
    throw new RequestError("Your session has ended. Sign in as an editor in another tab, then try again: your edits are still here.");
  }
  if (response.status === 404) throw new RequestError("This photo has been deleted.");
  const body = await response.json().catch(() => ({ error: `The server answered with status ${response.status}. Try again.` }));
  if (body.error) throw new RequestError(body.error, body);
  return body;
}
