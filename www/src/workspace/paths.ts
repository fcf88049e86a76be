/** The IDE's paths are absolute, with `/` on every system, so no name is ever read as `~`, a URL or an option. */

export const withSlashes = (path: string, windows: boolean) => (windows ? path.replaceAll("\\", "/") : path);

export const join = (folder: string, name: string) => (folder.endsWith("/") ? folder + name : `${folder}/${name}`);

export const baseName = (path: string) => path.slice(path.lastIndexOf("/") + 1) || path;

/** A root is its own parent. Of a relative path with one part, it is "". */
export function parentOf(path: string): string {
  const end = path.lastIndexOf("/");
  return path.slice(0, end === path.indexOf("/") && /^(\w:)?\//.test(path) ? end + 1 : Math.max(end, 0));
}

/** `path` as an absolute path without `.` and `..`. If it is relative, it starts from `folder`. */
export function resolve(folder: string, path: string): string {
  const [top] = /^(\w:)?\//.exec(path) ?? [];
  const parts = path
    .slice(top?.length)
    .split("/")
    .filter((part) => part !== "" && part !== ".");
  return parts.reduce((above, part) => (part === ".." ? parentOf(above) : join(above, part)), top ?? folder);
}

/** Whether `path` is `folder` or below it. */
export const isWithin = (path: string, folder: string) => path === folder || path.startsWith(join(folder, ""));

export const relativeTo = (folder: string, path: string) =>
  isWithin(path, folder) ? path.slice(join(folder, "").length) : path;

const CONTROL_PICTURES = 0x2400;

/** A name with its control characters as symbols (`␊`), and without the marks that would reorder its letters. */
export function visible(name: string): string {
  return name.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (char) =>
    char < " " ? String.fromCharCode(CONTROL_PICTURES + char.charCodeAt(0)) : "\ufffd",
  );
}

/** Undoes `visible` in a name that the user edited, since a text field cannot hold a newline. */
export function fromVisible(edited: string, original: string): string {
  return edited.replace(/[\u2400-\u241f]/g, (picture) => {
    const char = String.fromCharCode(picture.charCodeAt(0) - CONTROL_PICTURES);
    return original.includes(char) ? char : picture;
  });
}
