// A plain link would load Streamlit afresh. It follows the history, so go through that instead.
if (!window.tailgateLinks) {
  window.tailgateLinks = true;
  document.addEventListener("click", (event) => {
    const link = event.target.closest(".tg a[href]:not(.outside)");
    // A chart's mark with a tooltip leads where its row's `href` says.
    const marked = event.target.__data__?.tooltip && event.target.__data__.datum.href;
    const href = link?.href ?? (marked?.startsWith?.("./") && marked);
    if (!href || event.button || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState({}, "", href);
    dispatchEvent(new PopStateEvent("popstate"));
    if (!link?.matches("[data-stay], .tabs a")) {
      document.querySelector('[data-testid="stMain"]')?.scrollTo(0, 0);
    }
  });
}

// Streamlit's copy button goes with its data export, and the clipboard API needs HTTPS.
if (!window.tailgateCopy) {
  window.tailgateCopy = true;
  document.addEventListener("click", ({ target }) => {
    if (!target.matches(".tg .snippet button")) return;
    getSelection().selectAllChildren(target.parentElement.querySelector("pre"));
    target.textContent = document.execCommand("copy") ? "Copied" : "Press Ctrl+C";
    setTimeout(() => (target.textContent = "Copy"), 2000);
  });
}

if (!window.tailgateWatches) {
  window.tailgateWatches = true;

  // A refresh draws the page anew, which would close whatever is being read.
  const opened = new Set();
  const nameOf = (details) => {
    const row = details.closest(".board-row")?.querySelector(".action")?.title;
    const place = row ?? [...details.parentElement.children].indexOf(details);
    const view = document.querySelector("nav")?.dataset.drawn;
    return [view, place, row ? "" : details.firstElementChild.textContent].join("\n");
  };
  const note = ({ target }) => {
    if (target.matches(".tg details")) opened[target.open ? "add" : "delete"](nameOf(target));
  };
  document.addEventListener("toggle", note, true);

  // See pins.py.
  const pin = ({ dataset }) => {
    const url = new URL(location);
    if (!url.pathname.endsWith(`/${dataset.page}`)) return;
    for (const [name, value] of new URLSearchParams(dataset.pins)) {
      if (!url.searchParams.get(name)) url.searchParams.set(name, value);
    }
    history.replaceState(history.state, "", url);
  };

  const seen = new WeakSet();
  const greet = () => {
    for (const each of document.querySelectorAll(".tg details, .tg [data-pins]")) {
      if (seen.has(each)) continue;
      seen.add(each);
      if (each.dataset.pins) pin(each);
      else if (opened.size && opened.has(nameOf(each))) each.open = true;
    }
  };
  new MutationObserver(greet).observe(document.body, { childList: true, subtree: true });
  greet();

  // Once a sign-in has ended, Streamlit would show the refusal's JSON. A reload shows the form.
  new PerformanceObserver((entries) => {
    const isRefused = (each) => each.responseStatus === 401 && each.name.includes("/_stcore/");
    if (entries.getEntries().some(isRefused)) location.reload();
  }).observe({ type: "resource" });
}
