// A loopback TCP proxy that behaves like a bad network. "Up" is towards the server, "down" towards the client.
import { connect, createServer } from "node:net";

/** What a direction holds before it pushes back, when no rate says otherwise. */
const HELD_BYTES = 32 << 20;
const PACKET_BYTES = 1460;

/** `shape` is as for `proxy.shape()`. `idleMs` drops sockets that carry nothing for that long. */
export async function startProxy(targetPort, { idleMs, ...shape } = {}) {
  const links = new Set();
  const directions = { up: new Direction(), down: new Direction() };
  let mode = "pass";

  const server = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    proxy.accepted++;
    client.on("error", () => {});
    if (mode === "refuse") return void client.resetAndDestroy();
    const link = new Link(client, proxy.targetPort, directions, idleMs, () => links.delete(link));
    if (mode === "silent") link.silence();
    links.add(link);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const { port } = server.address();

  const proxy = {
    port,
    url: `ws://127.0.0.1:${port}`,
    httpUrl: `http://127.0.0.1:${port}`,
    /** May be changed, for later sockets. */
    targetPort,
    /** Sockets accepted so far, and those open now. */
    accepted: 0,
    open: () => links.size,
    /** Bytes delivered so far. */
    bytes: () => ({ up: directions.up.delivered, down: directions.down.delivered }),

    /**
     * Sets `delayMs` (one way), `bytesPerSecond` (shared by all sockets) and `queueBytes` (what may wait for that
     * rate) for both directions, or for one under `up` or `down`. What is not named is reset.
     */
    shape({ up, down, ...both } = {}) {
      directions.up.shape({ ...both, ...up });
      directions.down.shape({ ...both, ...down });
    },

    /** Resets every open socket, losing what was on its way. */
    cut() {
      for (const link of links) link.cut();
    },

    /** Cuts once exactly `bytes` more were delivered in `direction`, and resolves then. */
    cutAfter: (bytes, direction = "down") => directions[direction].after(bytes, () => proxy.cut()),

    /** Cuts, and resets new sockets until `restore`. */
    refuse() {
      mode = "refuse";
      proxy.cut();
    },

    /** Open sockets stay open and carry nothing ever again, not even a close. Nor do new ones, until `restore`. */
    silence({ newSockets = true } = {}) {
      if (newSockets) mode = "silent";
      for (const link of links) link.silence();
    },

    /** Goes silent once exactly `bytes` more were delivered in `direction`, and resolves then. */
    silenceAfter: (bytes, direction = "down", options) =>
      directions[direction].after(bytes, () => proxy.silence(options)),

    restore() {
      mode = "pass";
    },

    async stop() {
      proxy.cut();
      await new Promise((resolve) => server.close(resolve));
    },
  };
  proxy.shape(shape);
  return proxy;
}

/** One direction of the path, shared by all its sockets. */
class Direction {
  delivered = 0;
  /** When the bottleneck will have sent all it was given. */
  freeAt = 0;
  trap;

  shape({ delayMs = 0, bytesPerSecond = Infinity, queueBytes = 256 << 10 }) {
    this.delayMs = delayMs;
    this.bytesPerMs = bytesPerSecond / 1000;
    this.pieceBytes = Math.max(PACKET_BYTES, Math.floor(this.bytesPerMs));
    this.heldBytes = bytesPerSecond === Infinity ? HELD_BYTES : queueBytes + this.bytesPerMs * delayMs;
  }

  /** When `bytes` given to the path at `now` come out of it. */
  arrival(now, bytes) {
    this.freeAt = Math.max(this.freeAt, now) + bytes / this.bytesPerMs;
    return this.freeAt + this.delayMs;
  }

  after(bytes, action) {
    return new Promise((resolve) => {
      this.trap = { at: this.delivered + bytes, spring: () => resolve(action()) };
    });
  }
}

/** A client's socket and its twin to the server. */
class Link {
  constructor(client, port, directions, idleMs, onEnd) {
    const server = connect({ host: "127.0.0.1", port, noDelay: true, allowHalfOpen: true });
    this.sockets = [client, server];
    this.flows = [new Flow(client, server, directions.up), new Flow(server, client, directions.down)];
    this.onEnd = onEnd;
    for (const socket of this.sockets) {
      socket.on("error", () => this.silent || this.cut());
      socket.on("close", () => this.sockets.every((each) => each.destroyed) && this.cut());
    }
    if (idleMs) client.setTimeout(idleMs, () => this.cut());
  }

  silence() {
    this.silent = true;
    for (const flow of this.flows) flow.halt();
  }

  cut() {
    for (const flow of this.flows) flow.halt();
    for (const socket of this.sockets) {
      // A socket that is connecting or shutting down cannot be reset.
      if (socket.connecting || socket.destroyed || socket.writableEnded) socket.destroy();
      else socket.resetAndDestroy();
    }
    this.onEnd();
  }
}

/** Bytes on their way from one socket to another, each piece with its time of arrival. */
class Flow {
  queue = [];
  held = 0;

  constructor(source, sink, direction) {
    Object.assign(this, { source, sink, direction });
    source.on("data", (chunk) => this.take(chunk));
    source.on("end", () => this.take(null));
    sink.on("drain", () => this.deliver());
  }

  take(chunk) {
    if (this.halted) return;
    const { direction } = this;
    const now = performance.now();
    if (chunk === null) this.queue.push({ at: direction.arrival(now, 0), piece: null });
    for (let offset = 0; offset < chunk?.length; offset += direction.pieceBytes) {
      const piece = chunk.subarray(offset, offset + direction.pieceBytes);
      this.queue.push({ at: direction.arrival(now, piece.length), piece });
      this.held += piece.length;
    }
    this.deliver();
  }

  deliver() {
    const now = performance.now();
    while (!this.halted && this.queue[0]?.at <= now && !this.sink.writableNeedDrain) {
      const { piece } = this.queue.shift();
      if (piece === null) this.sink.end();
      else this.write(piece);
    }
    if (this.halted) return;
    if (this.held > this.direction.heldBytes) this.source.pause();
    else this.source.resume();
    if (this.queue[0]?.at > now && !this.timer) {
      this.timer = setTimeout(() => {
        this.timer = undefined;
        this.deliver();
      }, this.queue[0].at - now);
    }
  }

  write(piece) {
    const { direction } = this;
    const { trap } = direction;
    const part = trap ? piece.subarray(0, trap.at - direction.delivered) : piece;
    this.held -= piece.length;
    direction.delivered += part.length;
    this.sink.write(part);
    if (direction.delivered === trap?.at) {
      direction.trap = undefined;
      trap.spring();
    }
  }

  halt() {
    this.halted = true;
    this.queue = [];
    this.source.pause();
    clearTimeout(this.timer);
  }
}
