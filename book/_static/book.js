// Adds CSS classes and a scroll hint to each table that overflows its container.
document.addEventListener("DOMContentLoaded", () => {
  for (const container of document.querySelectorAll(".bd-article .pst-scrollable-table-container")) {
    const hint = Object.assign(document.createElement("p"), { className: "scroll-hint", hidden: true });
    hint.textContent = "Scroll the table sideways for more →";
    container.before(hint);
    const updateScrollState = () => {
      const overflowWidth = container.scrollWidth - container.clientWidth;
      hint.hidden = !container.classList.toggle("scrolls", overflowWidth > 1);
      container.classList.toggle("continues", overflowWidth - container.scrollLeft > 1);
    };
    const observer = new ResizeObserver(updateScrollState);
    observer.observe(container);
    observer.observe(container.querySelector("table"));
    container.addEventListener("scroll", updateScrollState);
  }
});
