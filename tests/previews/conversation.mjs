// Uploads random bytes to an HTTP server that echoes them, over `openPort`. It runs in any runtime.
import { connect, exposePort, listPorts, openPort } from "pi-env-web";

const PIECE_BYTES = 64 << 10;

async function sha256(parts) {
  const digest = await crypto.subtle.digest("SHA-256", await new Blob(parts).arrayBuffer());
  return [...new Uint8Array(digest)].map((byte) => byte.toString(16).padStart(2, "0")).join("");
}

export default async function converse({ port, bytes, ...login }) {
  const connection = connect(login);
  const [sent, received] = [[], []];
  let isBusy = false;
  let overlaps = 0;
  const client = await openPort(connection, {
    port,
    async onData(piece) {
      if (isBusy) overlaps++;
      isBusy = true;
      await new Promise((resolve) => setTimeout(resolve, 1));
      received.push(piece);
      isBusy = false;
    },
  });
  await client.write(`POST / HTTP/1.0\r\nContent-Length: ${bytes}\r\n\r\n`);
  while (sent.length * PIECE_BYTES < bytes) {
    sent.push(crypto.getRandomValues(new Uint8Array(PIECE_BYTES)));
    await client.write(sent.at(-1));
  }
  await client.end();
  await client.closed;

  const response = new Blob(received);
  const [head] = (await response.slice(0, 1000).text()).split("\r\n\r\n");
  const result = {
    status: head.split("\r\n")[0],
    sent: await sha256(sent),
    received: await sha256([response.slice(head.length + 4)]),
    overlaps,
    reconnects: connection.stats().reconnects,
    isListed: (await listPorts(connection)).some((each) => each.port === port),
    hasLink: (await exposePort(connection, { port })).url.includes(`//${port}-`),
  };
  await connection.close();
  return result;
}
