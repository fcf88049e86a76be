// A device without a browser, `up` behind a tunnel, and a camera for QR codes.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect as connectTcp } from "node:net";
import { join } from "node:path";
import { createServer } from "node:tls";
import readQrCode from "jsqr";
import { connect } from "pi-env-web";
import { makeCertificate } from "../relay/support.mjs";
import { freePort, RELAY, run, start, tempDir, which } from "../support/index.mjs";

export const fieldsOf = (link) => Object.fromEntries(new URLSearchParams(new URL(link).hash.slice(1)));
export const claimsOf = (token) => JSON.parse(Buffer.from(token.split(".")[1], "base64url"));

/** Gives the answer's JSON, with its `status`. */
export async function post(base, route, body, headers) {
  const response = await fetch(`${base}/pairing/${route}`, { method: "POST", body: JSON.stringify(body), headers });
  return { status: response.status, ...(await response.json()) };
}

/** Does what the IDE does with a pairing link. `base` is where it reaches the relay. */
export class Device {
  credential = randomBytes(32).toString("hex");

  constructor(link, base = new URL(link).origin) {
    ({ pair: this.code, target: this.target } = fieldsOf(link));
    this.base = base;
  }

  static async pair(link, base) {
    const device = new Device(link, base);
    const answer = await device.redeem();
    assert.equal(answer.status, 200, answer.message);
    return Object.assign(device, { name: answer.name });
  }

  redeem(name = "phone") {
    return post(this.base, "redeem", { target: this.target, code: this.code, credential: this.credential, name });
  }

  askForToken() {
    return post(this.base, "token", { target: this.target, credential: this.credential });
  }

  async token() {
    const { token, message } = await this.askForToken();
    if (!token) throw new Error(message);
    return token;
  }

  connect(t) {
    const connection = connect({ url: this.base, token: () => this.token(), target: this.target });
    t.after(() => connection.close());
    return connection;
  }
}

/** A computer on which `up` can be run again and again, on one port. */
export async function laptop(t) {
  const [home, port] = [tempDir("home"), await freePort()];
  const env = { HOME: home, XDG_STATE_HOME: join(home, "state"), SHELL: which("bash"), LANG: "C.UTF-8" };
  writeFileSync(join(home, ".profile"), "PS1='$ '; PROMPT_COMMAND=\n");
  const runs = [];
  t.after(() => runs.at(-1)?.stop());
  return {
    home,
    port,
    base: `http://127.0.0.1:${port}`,
    cli: (...args) => run(RELAY, args, { env }),
    /** All that every run has printed apart from its links. */
    log: () => runs.map(({ stderr }) => stderr).join(""),

    /** Kills the last run, and gives the links and the QR code of the new one. */
    async up(cwd, ...args) {
      await runs.at(-1)?.stop("SIGKILL");
      const up = start(RELAY, ["up", "--port", String(port), ...args], { cwd, env });
      runs.push(up);
      await up.waitForOutput(args.includes("--public-url") ? /[▀▄█].*\n +\n +\n$/ : /#token=\S+\n/);
      const [link, pairingLink, ...qrCode] = up.stdout.split("\n");
      return { link, pairingLink, qrCode };
    },
  };
}

export const TUNNEL_NAME = "laptop.example";
/** Chromium's flags for the tunnel's name and certificate. As in all tests, no other name resolves. */
export const TUNNEL_ARGS = [
  `--host-resolver-rules=MAP ${TUNNEL_NAME} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1`,
  "--ignore-certificate-errors",
];

/** Ends TLS under a name of its own, and passes requests on as they are. `requests` has the first line of each. */
export async function startTunnel(t, port) {
  const { files } = await makeCertificate(tempDir("tls"), TUNNEL_NAME, [TUNNEL_NAME]);
  const [requests, sockets] = [[], new Set()];
  const server = createServer({ cert: readFileSync(files.certificate), key: readFileSync(files.key) }, (outer) => {
    const inner = connectTcp({ port, host: "127.0.0.1", noDelay: true });
    outer.on("data", (bytes) => requests.push(...(bytes.toString("latin1").match(/^(GET|POST) \/.*/gm) ?? [])));
    for (const [from, to] of [
      [outer, inner],
      [inner, outer],
    ]) {
      sockets.add(from);
      from.on("error", () => to.destroy()).pipe(to);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => {
    server.close();
    for (const socket of sockets) socket.destroy();
  };
  t.after(stop);
  return { url: `https://${TUNNEL_NAME}:${server.address().port}`, requests, stop };
}

/** The text of a QR code, given as rows of modules that are true where it is dark. */
export function scan(rows, scale = 4) {
  const [width, height] = [rows[0].length * scale, rows.length * scale];
  const pixels = new Uint8ClampedArray(width * height * 4).fill(255);
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      const start = (y * width + x) * 4;
      if (rows[Math.floor(y / scale)][Math.floor(x / scale)]) pixels.fill(0, start, start + 3);
    }
  }
  return readQrCode(pixels, width, height, { inversionAttempts: "dontInvert" })?.data;
}

/** Each character of a terminal's QR code is two modules, one above the other. */
export function scanText(lines) {
  const half = (line, dark) => [...line].map((character) => dark.includes(character));
  return scan(lines.filter(Boolean).flatMap((line) => [half(line, "▀█"), half(line, "▄█")]));
}
