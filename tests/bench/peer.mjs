// The npm package ssh2 as a peer, with its best settings. It speaks to sshd across the same delay as we do to the relay.
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { RemoteExecutionEnv } from "pi-env-web";
import ssh2 from "ssh2";
import { context, getOrThrow, startChain, startSshd } from "../support/index.mjs";
import { median, timed } from "./link/client.mjs";
import { chosen, makeFolder, ownSource } from "./link/fixtures.mjs";
import { startLink } from "./link/proxy.mjs";

const ROUND_TRIP_MS = 50;

async function logIn(sshd, link, compress = "none") {
  const client = new ssh2.Client().connect({
    host: "127.0.0.1",
    port: link.port,
    username: sshd.user,
    privateKey: readFileSync(sshd.identityFile),
    algorithms: { cipher: ["aes128-gcm@openssh.com"], compress: [compress] },
  });
  await once(client.setNoDelay(true), "ready");
  return client;
}

const call = (object, name, ...args) => promisify(object[name]).call(object, ...args);

export default async function (report) {
  // The tests' sshd forces a command, so SFTP needs a server of its own.
  const sftpOptions = ["Subsystem sftp internal-sftp", "ForceCommand internal-sftp"];
  const [chain, sftpd] = await Promise.all([startChain(), startSshd({ options: sftpOptions })]);
  const links = await Promise.all([chain.relay, chain.sshd, sftpd].map(({ port }) => startLink(port)));
  const [link, sshLink, sftpLink] = links;
  const shape = (megabits) => Promise.all(links.map((each) => each.shape(ROUND_TRIP_MS, megabits)));
  const at = (name) => join(chain.cwd, name);
  writeFileSync(at("small"), ownSource().subarray(0, 4096));
  writeFileSync(at("source"), ownSource());
  writeFileSync(at("random"), randomBytes(32 << 20));
  makeFolder(chain.cwd, 10_000);

  const clients = [];
  function newEnv() {
    const connection = chain.connect({ url: `ws://127.0.0.1:${link.port}` });
    return new RemoteExecutionEnv({ connection, id: "bench", cwd: chain.cwd });
  }
  async function newSftp(compress) {
    clients.push(await logIn(sftpd, sftpLink, compress));
    return call(clients.at(-1), "sftp");
  }
  async function compare(job, target, runs, ours, theirs) {
    const [ourTimes, theirTimes] = [[], []];
    while (ourTimes.length < runs) {
      ourTimes.push(await timed(ours));
      theirTimes.push(await timed(theirs));
    }
    const [our, their] = [median(ourTimes), median(theirTimes)];
    const value = their / our;
    const times = `${Math.round(our)} against ${Math.round(their)} ms`;
    const verdict = target && { target: `≥ ${target}`, met: value >= target };
    report({ job: `ssh2: ${job} (${times})`, value, unit: "× as fast", ...verdict });
  }

  try {
    await shape();
    const [env, sftp] = [newEnv(), await newSftp()];
    const ours = async (name, ...args) => getOrThrow(await env[name](...args, context));
    await ours("exists", ".");
    // `fastGet` and `fastPut` work from disk to disk, so we do too.
    const download = async (name) => writeFile(at("local"), await ours("readBinaryFile", name));
    const upload = async (name) => ours("writeFile", "copy", await readFile(at(name)));
    const rows = {
      connect: () =>
        compare(
          "connect and one call, after an earlier session",
          3,
          5,
          async () => getOrThrow(await newEnv().fileInfo("small", context)),
          async () => call(await newSftp(), "lstat", at("small")),
        ),
      small: () =>
        compare(
          "read of 4 KiB",
          3,
          5,
          () => ours("readBinaryFile", "small"),
          () => call(sftp, "readFile", at("small")),
        ),
      async command() {
        const shell = await logIn(chain.sshd, sshLink);
        clients.push(shell);
        // The exit can come in the same packet as the start, so the listener cannot wait for a promise.
        const theirs = () =>
          new Promise((resolve, reject) => {
            shell.exec("echo hi", (error, stream) => (error ? reject(error) : stream.on("exit", resolve).resume()));
          });
        await compare("a command", 1.8, 5, () => ours("exec", "echo hi", { onOutput() {} }), theirs);
      },
      listing: () =>
        compare(
          "listDir of 10,000",
          30,
          5,
          () => ours("listDir", "folder10000"),
          () => call(sftp, "readdir", at("folder10000")),
        ),
      async bulk() {
        const [get, put] = ["fastGet", "fastPut"].map((name) => () => call(sftp, name, at("random"), at("copy")));
        await compare("read of 32 MiB", 3, 5, () => download("random"), get);
        await compare("write of 32 MiB", 2, 5, () => upload("random"), put);
      },
      async text() {
        const deflating = await newSftp("zlib@openssh.com");
        await shape(10);
        const [get, put] = ["fastGet", "fastPut"].map((name) => () => call(deflating, name, at("source"), at("copy")));
        await compare("read of 1 MB of source at 10 Mbit/s", 1.5, 5, () => download("source"), get);
        // This has no target. ssh2 takes only two round trips more than we do, so deflate cannot reach 1.5.
        await compare("write of 1 MB of source at 10 Mbit/s", undefined, 5, () => upload("source"), put);
      },
    };
    for (const [, measure] of chosen(rows)) await measure();
  } finally {
    for (const client of clients) client.on("error", () => {}).destroy();
    await Promise.all([chain.stop(), sftpd.stop()]);
    await Promise.all(links.map((each) => each.stop()));
  }
}
