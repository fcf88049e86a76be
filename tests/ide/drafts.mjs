// A look into the IDE's store of unsaved text.

/** The `key` and `content` of each draft. */
export function storedDrafts(ide) {
  return ide.page.evaluate(async () => {
    const result = (request) =>
      new Promise((resolve) => request.addEventListener("success", () => resolve(request.result)));
    const database = await result(indexedDB.open("pi-env-ide/1/drafts"));
    const store = database.transaction("drafts").objectStore("drafts");
    const [keys, drafts] = await Promise.all([result(store.getAllKeys()), result(store.getAll())]);
    database.close();
    return drafts.map(({ content }, index) => ({ key: String(keys[index]), content }));
  });
}
