// Requests to the server. Each resolves to an object, which has `error` if it failed.

const GONE = "Slopewise has stopped. Start it again with: slopewise app";

export async function post(path, body, read = (response) => response.json()) {
  const plain = body !== undefined && !(body instanceof Blob);
  let response;
  try {
    response = await fetch(`/api/${path}`, {
      method: "POST",
      headers: plain ? { "Content-Type": "application/json" } : {},
      body: plain ? JSON.stringify(body) : body,
    });
    return await (response.ok ? read(response) : response.json());
  } catch {
    return { error: response ? "Slopewise could not do that. The terminal that runs it shows why." : GONE };
  }
}

export const start = await (await fetch("/api/start")).json();
