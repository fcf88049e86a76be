// The folder in which both sides take their turn, so that their paths are equal letter for letter.
import { execFileSync } from "node:child_process";
import { hash } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { contentOf } from "./material.mjs";

/** Each is deep enough for the `..` of any step, and none can reach another. */
export const PLACES = { work: "1/2/3/work", home: "4/5/home", tmp: "6/7/tmp" };

export class Sandbox {
  constructor(folder) {
    this.root = join(folder, "root");
    this.work = join(this.root, PLACES.work);
    // Node cannot make a FIFO, but it can link to one.
    this.fifo = join(folder, "fifo");
    execFileSync("mkfifo", [this.fifo]);
  }

  expand(text) {
    return text.replaceAll("$WORK", this.work);
  }

  plant(tree) {
    for (const place of Object.values(PLACES)) fs.mkdirSync(join(this.root, place), { recursive: true });
    const planted = tree.filter((entry) => this.#create(entry));
    for (const { path, mode, time, fifo } of planted.reverse()) {
      // As a string, because Node takes a negative number for "now".
      if (time !== undefined && !fifo) fs.lutimesSync(join(this.work, path), 0, String(time));
      if (mode !== undefined) fs.chmodSync(join(this.work, path), mode);
    }
  }

  /** False if the name is taken or too long, or its folder is none. */
  #create({ path, content, text, folder, link, fifo, endsInByte }) {
    const place = Buffer.concat([Buffer.from(join(this.work, path)), Buffer.from(endsInByte ? [endsInByte] : [])]);
    try {
      if (folder) fs.mkdirSync(place);
      else if (link) fs.symlinkSync(this.expand(link), place);
      else if (fifo) fs.linkSync(this.fifo, place);
      else fs.writeFileSync(place, text ?? contentOf(content), { flag: "wx" });
      return true;
    } catch (error) {
      if (["EEXIST", "ENOENT", "ENOTDIR", "ELOOP", "ENAMETOOLONG"].includes(error.code)) return false;
      throw error;
    }
  }

  /** Describes everything in the sandbox, one line each, and removes it. */
  harvest() {
    const [before, lines] = [process.cwd(), []];
    process.chdir(this.root);
    harvestHere("", lines);
    process.chdir(before);
    fs.chmodSync(this.fifo, 0o644);
    return lines;
  }
}

/** Walks by changing folder, since a rename can leave paths that are too long to use. */
function harvestHere(prefix, lines) {
  for (const name of fs.readdirSync(".", "buffer")) {
    const stat = fs.lstatSync(name);
    const path = prefix + (name.toString().includes("\ufffd") ? `${name} (${name.toString("hex").slice(-6)})` : name);
    const line = `${path} ${stat.mode.toString(8)}`;
    if (!stat.isSymbolicLink() && (stat.mode & 0o600) !== 0o600) fs.chmodSync(name, stat.mode | 0o600);
    if (stat.isDirectory()) {
      if (!(stat.mode & 0o100)) fs.chmodSync(name, 0o700);
      lines.push(line);
      process.chdir(name.toString());
      harvestHere(`${path}/`, lines);
      process.chdir("..");
      fs.rmdirSync(name);
      continue;
    }
    if (stat.isFile()) lines.push(`${line} ${digest(fs.readFileSync(name))}`);
    else lines.push(stat.isSymbolicLink() ? `${line} -> ${fs.readlinkSync(name)}` : line);
    // Another name of this file is still to be seen with its own mode.
    if (stat.nlink > 1 && !stat.isSymbolicLink()) fs.chmodSync(name, stat.mode);
    fs.unlinkSync(name);
  }
}

export function digest(bytes) {
  return `${bytes.length} bytes: ${bytes.length <= 32 ? Buffer.from(bytes).toString("hex") : hash("sha1", bytes)}`;
}
