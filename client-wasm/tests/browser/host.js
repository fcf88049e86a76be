// The least that the binding needs from JavaScript, with a record of what it asked for.
export class Host {
  dials = 0;
  status = "idle";
  #calls = 0;

  /** Without a `url`, every dial fails. */
  constructor(url, token, inflate) {
    Object.assign(this, { url, token });
    this.inflate = (view, maxBytes) => inflate(view.slice(), maxBytes);
  }

  attach(core) {
    this.core = core;
  }

  /** Gives `{value, code, failure, bytes}`. */
  call(name, args, aborted) {
    return new Promise((resolve) => {
      const pieces = [];
      const settle = async (outcome) => resolve({ ...outcome, bytes: await new Blob(pieces).arrayBuffer() });
      const caller = {
        succeed: (value) => settle({ value }),
        fail: (code, failure) => settle({ code, failure }),
        expect: () => true,
        bytes: (view) => {
          pieces.push(view.slice());
          if (args.cutOnOutput && pieces.length === 1) setTimeout(() => this.#cut());
          return true;
        },
        measured() {},
        notify() {},
      };
      this.core.call(++this.#calls, name, args, caller, aborted);
    });
  }

  close() {
    this.core.close();
  }

  #cut() {
    const { socketId } = this;
    this.hangUp();
    this.core.socketEnded(socketId, { code: "unreachable", message: "the test has no socket" });
  }

  now = () => performance.now();
  fillRandom = (bytes) => crypto.getRandomValues(bytes);
  deflate() {}
  log() {}

  askToken(id) {
    queueMicrotask(() => this.core.tokenArrived(id, { token: this.token }));
  }

  dial(id, route) {
    this.dials++;
    this.socketId = id;
    if (!this.url) return queueMicrotask(() => this.#cut());
    this.socket = Object.assign(new WebSocket(`${this.url}/link?route=${route}`), {
      binaryType: "arraybuffer",
      onopen: () => this.core.socketOpened(id),
      onmessage: ({ data }) => this.core.messageArrived(id, new Uint8Array(data)),
      onclose: () => this.#cut(),
    });
  }

  send(message) {
    this.socket.send(message.slice());
  }

  hangUp() {
    if (this.socket) Object.assign(this.socket, { onopen: null, onmessage: null, onclose: null }).close();
  }

  stateChanged(status) {
    this.status = status;
  }

  awaitTaskEnd() {
    queueMicrotask(() => this.core.taskEnds());
  }

  wakeAt(time) {
    clearTimeout(this.timer);
    if (time !== undefined) this.timer = setTimeout(() => this.core.timerFired(), time - this.now());
  }
}
