// While a destination is typed, this checks its condition, redraws its preview, and shows its type's own settings.

const form = document.getElementById("destination");
const secretBoxes = (parent) => [...parent.querySelectorAll("input[type=password], [data-secret]")];
let timer, underWay, lastTemplate;

async function preview() {
  underWay?.abort();
  underWay = new AbortController();
  const body = new URLSearchParams(new FormData(form));
  for (const box of secretBoxes(form)) body.delete(box.name);
  body.set("preview", "yes");
  try {
    const reply = await fetch(form.action, { method: "POST", body, headers: { "X-Refresh": "1" }, signal: underWay.signal });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    for (const id of ["matching", "request"]) {
      document.getElementById(id).replaceChildren(...fresh.getElementById(id).childNodes);
    }
    if (fresh.getElementById("settings")) changeType(fresh);
    form.elements.when.ariaInvalid = String(Boolean(document.querySelector("#matching .field-error")));
  } catch (error) {
    if (error.name !== "AbortError") document.getElementById("matching").textContent = "This cannot be checked now.";
  }
}

// The server was not sent the secrets, so they are copied into the new type's boxes here.
function changeType(fresh) {
  const focused = form.contains(document.activeElement) && document.activeElement;
  const typed = secretBoxes(form);
  for (const box of secretBoxes(fresh)) {
    const at = typed.findIndex((old) => old.name === box.name);
    if (at >= 0) box.value = typed.splice(at, 1)[0].value;
  }
  for (const section of fresh.querySelectorAll("details")) {
    section.open ||= Boolean(form.querySelector(`[data-section="${CSS.escape(section.dataset.section)}"][open]`));
  }
  for (const id of ["kinds", "settings"]) document.getElementById(id).replaceWith(fresh.getElementById(id));
  showWhatApplies();
  if (focused?.name && !focused.isConnected) {
    const namesakes = [...form.elements].filter((each) => each.name === focused.name);
    (namesakes.find((each) => each.value === focused.value) ?? namesakes[0])?.focus();
  }
}

function showWhatApplies() {
  const chosen = form.elements.auth?.value;
  for (const box of form.querySelectorAll("[data-auth]")) box.hidden = !chosen || !box.dataset.auth.split(" ").includes(chosen);
  for (const box of form.querySelectorAll("[data-replaces]")) {
    for (const name of box.dataset.replaces.split(" ")) form.elements[name].closest(".field, .check").hidden = box.value.trim() !== "";
  }
  for (const button of form.querySelectorAll("[data-insert] button")) button.hidden = false;
}

// A value goes where the cursor was, if that was in a template of the same section.
function insertValue(row) {
  const isNear = lastTemplate?.isConnected && row.parentElement.contains(lastTemplate);
  const box = isNear ? lastTemplate : form.elements[row.dataset.insert];
  let piece = row.querySelector("select").value;
  if (!piece) return row.querySelector("select").focus();
  // In a message for Slack, an answer without this filter could alert the whole channel.
  if (/\|\s*slack\b/.test(box.value)) piece = piece.replaceAll(" }}", " | slack }}");
  box.focus();
  box.setRangeText(piece, box.selectionStart, box.selectionEnd, "end");
  box.dispatchEvent(new Event("input", { bubbles: true }));
}

document.getElementById("preview").hidden = true;
showWhatApplies();
form.addEventListener("focusin", ({ target }) => {
  if (target.matches("[data-template]")) lastTemplate = target;
});
form.addEventListener("click", ({ target }) => {
  if (target.matches("[data-insert] button")) insertValue(target.parentElement);
});
form.addEventListener("input", () => {
  showWhatApplies();
  underWay?.abort(); // its reply would be for what was typed before
  clearTimeout(timer);
  timer = setTimeout(preview, 250);
});
