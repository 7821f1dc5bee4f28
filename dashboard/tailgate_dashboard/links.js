// A plain link would load Streamlit afresh. It follows the history, so go through that instead.
if (!window.tailgateLinks) {
  window.tailgateLinks = true;
  document.addEventListener("click", (event) => {
    const link = event.target.closest(".tg a[href]");
    if (!link || event.button || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    history.pushState({}, "", link.href);
    dispatchEvent(new PopStateEvent("popstate"));
    if (!link.hasAttribute("data-stay")) {
      document.querySelector('[data-testid="stMain"]')?.scrollTo(0, 0);
    }
  });
}
