/** The sandbox's methods on commands. */
import type { Experimental_SandboxSession as Sandbox } from "ai";
import { type Connection, openProcess, type RemoteExecutionEnv } from "pi-env-web";
import { orThrow } from "./results.ts";

/** What a shell reports for a program that was ended by SIGKILL. */
const KILLED = 137;
/** How much output waits for a slow reader before the program is held back. */
const BUFFER_BYTES = 1 << 20;

export function processesOf(connection: Connection, env: RemoteExecutionEnv): Pick<Sandbox, "spawn" | "run"> {
  async function spawn(options: Parameters<Sandbox["spawn"]>[0]) {
    const { command, workingDirectory = ".", abortSignal: signal } = options;
    const [stdout, stderr] = [pipe(), pipe()];
    const process = await openProcess(connection, {
      argv: ["sh", "-c", command],
      cwd: await orThrow(env.absolutePath(workingDirectory, { signal })),
      env: options.env,
      signal,
      onStdout: stdout.write,
      onStderr: stderr.write,
    });
    if (!options.stdin) void process.closeStdin();
    let isKilled = false;
    const exited = process.exited
      .catch((error: unknown) => (isKilled ? KILLED : Promise.reject(signal?.aborted ? signal.reason : error)))
      .finally(() => [stdout, stderr].forEach(({ close }) => void close()));
    // The caller need not wait.
    exited.catch(() => {});
    const stdin = new WritableStream<Uint8Array>({
      write: (bytes) => process.write(bytes),
      close: () => process.closeStdin(),
    });
    return {
      pid: process.pid,
      stdout: stdout.readable,
      stderr: stderr.readable,
      ...(options.stdin && { stdin }),
      wait: async () => ({ exitCode: await exited }),
      kill() {
        isKilled = true;
        return process.close();
      },
    };
  }

  const run: Sandbox["run"] = async ({ maxOutputLength, ...options }) => {
    const process = await spawn(options);
    const [stdout, stderr, { exitCode }] = await Promise.all([
      startOf(process.stdout, maxOutputLength),
      startOf(process.stderr, maxOutputLength),
      process.wait(),
    ]);
    const lengths = maxOutputLength && { stdoutLength: stdout.length, stderrLength: stderr.length };
    return { exitCode, stdout: stdout.text, stderr: stderr.text, ...lengths };
  };

  return { spawn: spawn as Sandbox["spawn"], run };
}

/** A reader that cancels the stream only drops the rest of the output. */
function pipe() {
  const buffer = new ByteLengthQueuingStrategy({ highWaterMark: BUFFER_BYTES });
  const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>({}, undefined, buffer);
  const writer = writable.getWriter();
  return {
    readable,
    write: (bytes: Uint8Array) => writer.write(bytes.slice()).catch(() => {}),
    close: () => writer.close().catch(() => {}),
  };
}

/** The first `most` characters, and how many there were in all. */
async function startOf(stream: ReadableStream<Uint8Array>, most = Infinity) {
  const read = { text: "", length: 0 };
  for await (const piece of (stream as ReadableStream<BufferSource>).pipeThrough(new TextDecoderStream())) {
    read.text += piece.slice(0, most - read.text.length);
    read.length += piece.length;
  }
  return read;
}
