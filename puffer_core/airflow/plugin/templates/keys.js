// j and k step through the pairs, and on to the next or the previous page.
const pairs = [...document.querySelectorAll(".pair")];
const STEPS = { j: [1, "next"], k: [-1, "prev"] };

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input, select") || event.ctrlKey || event.metaKey || event.altKey;
  if (isTyping || !Object.hasOwn(STEPS, event.key)) return;
  const [step, relation] = STEPS[event.key];
  const tops = pairs.map((pair) => pair.getBoundingClientRect().top);
  const focused = pairs.findIndex((pair, at) => pair === document.activeElement && tops[at] >= 0 && tops[at] < innerHeight);
  // After scrolling by hand, go on from what is on the screen.
  const beside = step > 0 ? tops.findIndex((top) => top > 0) : tops.findLastIndex((top) => top < 0);
  const pair = pairs[focused < 0 ? beside : focused + step];
  const link = document.querySelector(`a[rel=${relation}]`);
  if (pair) {
    pair.focus({ preventScroll: true });
    pair.scrollIntoView();
  } else if (link) {
    const edge = Number(pairs.at(step > 0 ? -1 : 0).id.replace("pair-", ""));
    visit(`${link.href}#pair-${edge + step}`);
  }
});
