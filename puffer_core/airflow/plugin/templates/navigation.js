// Inside Airflow, history belongs to its window and not to this frame. A frame's own entries die when
// Airflow is reloaded, and Back would then do nothing for as many presses.
const { airflow: AIRFLOW, home: HOME, frame: FRAME } = document.currentScript.dataset;
const pathOf = (url) => url.pathname + url.search + url.hash;
const isInAirflow = Boolean(frameElement) && parent.location.pathname.startsWith(FRAME);

function record(method, path, scrolled) {
  parent.history[method]({ ...parent.history.state, scrolled }, "", path);
}

function visit(address) {
  const path = pathOf(new URL(address, location));
  if (!isInAirflow) return location.assign(path);
  record("replaceState", FRAME + pathOf(location), scrollY);
  if (path.startsWith(HOME)) {
    if (path !== pathOf(location)) record("pushState", FRAME + path);
    return location.replace(path);
  }
  // A page of Airflow's own: its router shows it.
  record("pushState", path);
  parent.dispatchEvent(new PopStateEvent("popstate"));
}

if (isInAirflow) {
  // Back leads to where the reader was on the page.
  const scrolled = parent.history.state?.scrolled;
  if (scrolled) addEventListener("load", () => scrollTo(0, scrolled));
  record("replaceState", FRAME + pathOf(location));
  // Airflow loads the page that its address names. Its sidebar's button names none, and fires no event.
  const sidebarWatch = setInterval(() => {
    if (![FRAME, `${FRAME}/`].includes(parent.location.pathname)) return;
    clearInterval(sidebarWatch);
    location.replace(HOME);
  }, 100);

  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]:not([data-leaves])");
    if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    visit(link.href);
  });
  addEventListener("submit", (event) => {
    if (event.defaultPrevented) return;
    event.preventDefault();
    visit(`${event.target.getAttribute("action")}?${new URLSearchParams(new FormData(event.target))}`);
  });
}
