// The list. One request looks only so far, so this asks for more until the page is full or nothing is left.

const results = document.getElementById("results");
const localTime = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

async function fillPage() {
  const rows = results.querySelector("tbody");
  const newest = results.querySelector("[data-newest]");
  const stop = Object.assign(document.createElement("button"), { className: "button small", textContent: "Stop looking" });
  let stopped = false;
  stop.addEventListener("click", () => (stopped = true));
  const unfinished = () => !stopped && rows.children.length < results.dataset.pageSize && results.querySelector("[rel=next]");
  if (!unfinished()) return;
  const bar = results.querySelector(".pagination");
  bar.append(stop);
  results.ariaBusy = "true";
  try {
    for (let next; (next = unfinished()); ) {
      const reply = await fetch(next.href, { headers: { "X-Refresh": "1" } });
      const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById("results");
      if (!fresh) break;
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
if (results) fillPage();
