// Checks a destination's condition and redraws its request while it is being typed.

const form = document.getElementById("destination");
const SECRETS = ["password", "bearer", "header_value"];
let timer, underWay;

async function preview() {
  underWay?.abort();
  underWay = new AbortController();
  const body = new URLSearchParams(new FormData(form));
  for (const name of SECRETS) body.delete(name);
  body.set("preview", "yes");
  try {
    const reply = await fetch(form.action, { method: "POST", body, headers: { "X-Refresh": "1" }, signal: underWay.signal });
    const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
    for (const id of ["matching", "request"]) {
      document.getElementById(id).replaceChildren(...fresh.getElementById(id).childNodes);
    }
    form.elements.when.ariaInvalid = String(Boolean(document.querySelector("#matching .field-error")));
  } catch (error) {
    if (error.name !== "AbortError") document.getElementById("matching").textContent = "This cannot be checked now.";
  }
}

document.getElementById("preview").hidden = true;
form.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(preview, 250);
});
