// Scripts that describe a program's surroundings, and ways to run them: through the product, and through plain ssh.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { openTerminal } from "pi-env-web";
import { IS_ROOT, output, tempDir, which } from "../support/index.mjs";
import { Collector } from "./host.mjs";

/** A `.bashrc` without the usual check for an interactive shell. It counts its runs in `~/runs`. */
export const UNGUARDED_BASHRC = "echo run >> ~/runs; cd ~/other; echo greeting; export CHOICE=bashrc\n";

/** Makes a login shell that ignores signals, leaves a descriptor open, and sets `umask` and a limit of 777 files. */
export function untidyLogin(umask) {
  const [login, bash] = [join(tempDir("login"), "login"), which("bash")];
  const setUp = `trap '' HUP INT QUIT USR1 RTMIN+3; exec 7</dev/null; umask ${umask.toString(8)}; ulimit -Sn 777`;
  writeFileSync(login, `#!${bash}\n${setUp}\nexec ${bash} "$@"\n`, { mode: 0o755 });
  return login;
}

export const PROBE = "umask; grep -E '^Sig(Blk|Ign)' /proc/self/status; ls -1 /proc/self/fd; true";

export const TERMINAL_PROBE = [
  PROBE,
  "ulimit -a",
  '[ "$SSH_TTY" = "$(tty)" ] && echo SSH_TTY names it',
  "[ $(ps -o sid= -p $$) = $$ ] && [ $(ps -o tpgid= -p $$) = $$ ] && echo it leads the session and is in front",
  "stty -a",
].join("; ");

/** Leaves out the size, the speed and the UTF-8 mode, which ssh takes from the terminal that it runs in. */
export const withoutOwnModes = (text) => text.replace(/speed .*columns \d+;|-?iutf8/g, "").replace(/\s+/g, " ");

/**
 * The `command` of an sshd that can serve `ssh -t`. sshd gives a new terminal to the group `tty`, which only root may do.
 * Most systems mount /dev/pts so that the terminal has that group already. Elsewhere it has the user's own group, so sshd
 * runs in a user namespace where that group is `tty`.
 */
export function sshdWithTerminals() {
  const mountSetsGroup = / \/dev\/pts devpts \S*gid=/.test(readFileSync("/proc/mounts", "utf8"));
  const namespace = IS_ROOT || mountSetsGroup ? [] : [which("unshare"), "--map-current-user", "--map-group=tty"];
  return [...namespace, which("sshd")];
}

/** The arguments of a plain `ssh -t` to an sshd that was started with `sshdWithTerminals`. */
export function sshArguments(sshd) {
  const options = [
    `UserKnownHostsFile=${join(sshd.dir, "known")}`,
    "StrictHostKeyChecking=accept-new",
    "LogLevel=ERROR",
  ];
  const login = ["-F", sshd.sshConfig, "-i", sshd.identityFile, "-p", String(sshd.port), `${sshd.user}@127.0.0.1`];
  return ["-tt", ...options.flatMap((option) => ["-o", option]), ...login];
}

/** What a command prints under plain `ssh -t`. */
export async function plainSsh(sshd, command) {
  return (await output("ssh", [...sshArguments(sshd), command])).replaceAll("\r\n", "\n");
}

/** What a terminal shows until its program exits. */
export async function runInTerminal(connection, options) {
  const screen = new Collector();
  await (await openTerminal(connection, { cols: 80, rows: 24, ...options, onData: screen.push })).exited;
  return screen.text().replaceAll("\r\n", "\n");
}
