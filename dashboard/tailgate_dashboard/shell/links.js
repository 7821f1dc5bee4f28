// A plain link would load Streamlit afresh. It follows the history, so go through that instead.
if (!window.tailgateLinks) {
  window.tailgateLinks = true;
  document.addEventListener("click", (event) => {
    const link = event.target.closest(".tg a[href]");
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
