// Inside Airflow's frame, follow its choice of light or dark and not the system's.
if (frameElement) {
  const follow = () => (document.documentElement.style.colorScheme = getComputedStyle(frameElement).colorScheme);
  new MutationObserver(follow).observe(parent.document.documentElement, { attributes: true });
  follow();
}
