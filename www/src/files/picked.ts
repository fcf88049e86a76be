/** Files of the user's own device, from a drop or from the browser's chooser. */

export interface Picked {
  /** Relative to where it goes. */
  path: string;
  /** Absent for a folder. */
  file?: File;
}

/** For a folder, the browser gives its files and leaves out folders that are empty. */
export function chooseFiles(what: "files" | "folder"): Promise<Picked[]> {
  return new Promise((resolve) => {
    const input = Object.assign(document.createElement("input"), {
      type: "file",
      multiple: true,
      webkitdirectory: what === "folder",
    });
    input.onchange = () =>
      resolve([...(input.files ?? [])].map((file) => ({ path: file.webkitRelativePath || file.name, file })));
    input.oncancel = () => resolve([]);
    input.click();
  });
}

/** Must be called during the drop event, after which the browser empties `data`. */
export async function droppedFiles(data: DataTransfer): Promise<Picked[]> {
  const found = [...data.items].map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    if (entry?.isDirectory) return walk(entry, entry.name);
    return file ? [{ path: file.name, file }] : [];
  });
  return (await Promise.all(found)).flat();
}

async function walk(entry: FileSystemEntry, path: string): Promise<Picked[]> {
  if (entry.isFile) {
    return [{ path, file: await new Promise<File>((...settle) => (entry as FileSystemFileEntry).file(...settle)) }];
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const found: Picked[][] = [];
  for (;;) {
    const page = await new Promise<FileSystemEntry[]>((...settle) => reader.readEntries(...settle));
    if (page.length === 0) return found.length > 0 ? found.flat() : [{ path }];
    found.push(...(await Promise.all(page.map((child) => walk(child, `${path}/${child.name}`)))));
  }
}
