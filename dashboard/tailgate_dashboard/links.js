// A plain link would load Streamlit afresh. It follows the history, so go through that instead.
if (!window.tailgateLinks) {
  window.tailgateLinks = true;
  document.addEventListener("click", (event) => {
    const link = event.target.closest(".tg a[href]");
    // A chart's mark leads where its row's `href` says.
    const marked = event.target.__data__?.datum?.href;
    const href = link?.href ?? (marked?.startsWith?.("./") && marked);
    if (!href || event.button || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState({}, "", href);
    dispatchEvent(new PopStateEvent("popstate"));
    if (!link?.hasAttribute("data-stay")) {
      document.querySelector('[data-testid="stMain"]')?.scrollTo(0, 0);
    }
  });
}
