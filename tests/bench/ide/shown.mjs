// The moment at which a page shows a text, taken in the page so that the driver adds no delay.

/** Starts to look for the text, and gives a function that waits for the time at which it appears. */
export async function whenShown(page, text) {
  await page.evaluate(noteWhenShown, text);
  return () => page.evaluate((key) => globalThis.shownAt[key], text);
}

/** Runs in the page. `shownAt[text]` becomes a promise of the time at which the text appears. */
function noteWhenShown(text) {
  globalThis.shownAt ??= {};
  globalThis.shownAt[text] = new Promise((resolve) => {
    const observer = new MutationObserver(() => {
      if (!document.body.textContent.includes(text)) return;
      observer.disconnect();
      resolve(Date.now());
    });
    observer.observe(document.body, { subtree: true, childList: true, characterData: true });
  });
}
