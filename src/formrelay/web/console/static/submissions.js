// The list. One request looks only so far, so this asks for more until the page is full or nothing is left,
// and then counts the remaining matches.

const results = document.getElementById("results");
const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const matches = document.getElementById("matches");
let stopped = false;

function showMatches({ matches: found, after }) {
  matches.dataset.matches = found;
  matches.dataset.after = after ?? "";
  matches.textContent = `${after ? "At least " : ""}${Number(found).toLocaleString("en")} ${found == 1 ? "match" : "matches"}`;
}

async function countMatches() {
  while (!stopped && matches?.dataset.after) {
    const reply = await fetch(`${matches.dataset.count}&after=${matches.dataset.after}`, { headers: { "X-Refresh": "1" } });
    if (!reply.ok || reply.redirected) break;
    const more = await reply.json();
    showMatches({ matches: Number(matches.dataset.matches) + more.matches, after: more.continue_after });
  }
}

async function fillPage() {
  const rows = results.querySelector("tbody");
  const newest = results.querySelector("[data-newest]");
  const stop = Object.assign(document.createElement("button"), { className: "button small", textContent: "Stop looking" });
  stop.addEventListener("click", () => (stopped = true));
  const unfinished = () => !stopped && rows.children.length < results.dataset.pageSize && results.querySelector("[rel=next]");
  if (!unfinished()) return;
  const bar = results.querySelector(".pagination");
  bar.append(stop);
  results.ariaBusy = "true";
  try {
    for (let next; (next = unfinished()); ) {
      const reply = await fetch(next.href, { headers: { "X-Refresh": "1" } });
      const page = new DOMParser().parseFromString(await reply.text(), "text/html");
      const fresh = page.getElementById("results");
      if (!fresh) break;
      if (matches) showMatches(page.getElementById("matches").dataset);
      for (const time of fresh.querySelectorAll("time")) [time.title, time.textContent] = [time.textContent, localTime.format(new Date(time.dateTime))];
      rows.append(...fresh.querySelectorAll("tbody tr"));
      bar.querySelector("[role=status]").replaceChildren(...fresh.querySelector("[role=status]").childNodes);
      const further = fresh.querySelector("[rel=next]");
      next.replaceWith(...(further ? [further] : []));
      if (!further) results.querySelector(".no-match h2").textContent = newest ? "Nothing older" : "No submission matches";
    }
  } finally {
    stop.remove();
    results.ariaBusy = null;
  }
}

const faulty = document.querySelector("[data-fault-at]");
if (faulty) {
  // The server counts characters, and a text box counts UTF-16 units.
  const at = [...faulty.value].slice(0, faulty.dataset.faultAt).join("").length;
  faulty.focus();
  faulty.setSelectionRange(at, at);
}
// The page shows times in the reader's zone, so a date means midnight there.
document.querySelector(".sift")?.addEventListener("formdata", ({ formData }) => {
  for (const name of ["since", "until"]) {
    const day = formData.get(name);
    const east = day ? -new Date(`${day}T00:00`).getTimezoneOffset() : 0;
    const offset = new Date(Math.abs(east || 0) * 60_000).toISOString().slice(11, 16);
    if (east) formData.set(name, `${day}T00:00${east < 0 ? "-" : "+"}${offset}`);
  }
});
if (results) fillPage().then(countMatches);
