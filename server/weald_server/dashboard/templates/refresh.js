setInterval(async () => {
  const shown = document.getElementById("page");
  try {
    // Not location.href: fetch refuses an address that holds a wall screen's password.
    const address = location.origin + location.pathname + location.search;
    const reply = await fetch(address, { signal: AbortSignal.timeout(9000) });
    const next = new DOMParser().parseFromString(await reply.text(), "text/html");
    // The policy would refuse the style and script of an upgraded server.
    if (next.scripts[0].text !== document.scripts[0].text ||
        next.querySelector("style").textContent !== document.querySelector("style").textContent) {
      if (next.getElementById("page")) return location.reload();
    }
    const focus = [...document.links].indexOf(document.activeElement);
    shown.replaceWith(document.adoptNode(next.getElementById("page")));
    document.title = next.title;
    document.links[focus]?.focus({ preventScroll: true });
  } catch {
    shown.classList.add("stale");
    document.title = "Not updating · Weald";
  }
}, 10000);
