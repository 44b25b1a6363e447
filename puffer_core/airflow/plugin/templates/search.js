// A browser cannot go Back to the answer to a POST. So the address names a text that this tab keeps, and
// the search is made again each time, which also means that no text since erased is shown.
const search = document.getElementById("search");
const [text, searchButton] = [search.elements.text, search.querySelector("button")];
const key = new URLSearchParams(location.search).get("search");

function say(words) {
  const notice = Object.assign(document.createElement("p"), { className: "notice", role: "status", textContent: words });
  document.getElementById("results").replaceChildren(notice);
}

async function showMatches() {
  say("Searching…");
  searchButton.disabled = true;
  try {
    const response = await fetch(search.action, { method: "POST", body: new URLSearchParams({ text: text.value }) });
    const results = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("results");
    if (results) document.getElementById("results").replaceWith(results);
    else say(response.status === 413 ? search.dataset.tooLong : `The search failed: the server answered ${response.status}.`);
  } catch (error) {
    say(`The search failed: ${error.message}`);
  }
  searchButton.disabled = false;
}

search.addEventListener("submit", (event) => {
  event.preventDefault();
  const name = Math.random().toString(36).slice(2);
  try {
    sessionStorage.setItem(`puffer:${name}`, text.value);
  } catch {
    return showMatches(); // the tab has no room for it
  }
  visit(`${search.action}?search=${name}`);
});

if (key) {
  text.value = sessionStorage.getItem(`puffer:${key}`) ?? "";
  if (text.value) showMatches();
  else say("The text of this search stayed in the tab where it was pasted. Paste it again.");
}
