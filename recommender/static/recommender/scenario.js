// Shows the list that the form's rules would give, whenever the form changes.
const form = document.getElementById("scenario");
const preview = document.getElementById("preview");
let timer;
let latest = 0;

async function refresh() {
  for (const field of form.querySelectorAll("aside [data-routes]")) {
    const { routes } = field.dataset;
    field.hidden = routes !== "" && !routes.split(" ").includes(form.elements.route.value);
  }
  const mine = ++latest;
  const reply = await fetch("?preview", { method: "POST", body: new FormData(form) }).catch(() => null);
  const html = reply?.ok && !reply.redirected ? await reply.text() : "The preview could not be loaded.";
  // An older reply may arrive after a newer one. The server has escaped every text in it.
  if (mine === latest) preview.innerHTML = html;
}

form.addEventListener("input", () => {
  clearTimeout(timer);
  timer = setTimeout(refresh, 300);
});
refresh();
