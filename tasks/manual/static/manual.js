// The navigation is longer than a window, so bring this page's entry into view.
addEventListener("DOMContentLoaded", () => {
  const list = document.querySelector(".sidebar-scroll");
  const entry = list.querySelector(".current-page");
  if (entry) {
    const top = entry.getBoundingClientRect().top - list.getBoundingClientRect().top - list.clientHeight / 2;
    list.scrollBy({ top, behavior: "instant" });
  }
});
