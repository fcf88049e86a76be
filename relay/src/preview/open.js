// The fragment is the secret, and may go on with the path to land on.
const [, secret, path] = /^#?([^/]*)(.*)$/.exec(location.hash);
history.replaceState(null, "", location.pathname);
fetch(location.pathname, { method: "POST", body: secret })
  .then(async (response) => {
    if (response.ok) return location.replace(location.origin + (path || "/"));
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    document.title = page.title;
    document.body.replaceWith(page.body);
  })
  .catch(() => {
    document.querySelector("p").textContent = "The relay did not answer. Open the link again.";
  });
// A second link that is opened in this tab differs only in its fragment, and so would not load the page again.
addEventListener("hashchange", () => location.reload());
