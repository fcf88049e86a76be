// The app behind the previews, in a process of its own: a small page, a download of `/BYTES`, and a sink for uploads.
import { randomBytes } from "node:crypto";
import { createServer } from "node:http";
import { Readable } from "node:stream";

const PIECE = randomBytes(1 << 20);

const server = createServer((request, response) => {
  const bytes = Number(request.url.slice(1));
  if (request.method === "POST") {
    let received = 0;
    request.on("data", ({ length }) => (received += length)).on("end", () => response.end(String(received)));
  } else if (bytes > 0) {
    response.writeHead(200, { "content-length": bytes });
    Readable.from(Array(bytes / PIECE.length).fill(PIECE)).pipe(response);
  } else response.end("<!doctype html><title>Small</title><p>A small page.</p>");
});
server.listen(0, "127.0.0.1", () => console.log(`port ${server.address().port}`));
