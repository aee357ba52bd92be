// Restricts Sphinx's search snippets to the rendered text: no collapsed code, and no TeX source.
document.addEventListener("DOMContentLoaded", () => {
  if (typeof Search === "undefined") return;
  const parseHtml = (html) => new DOMParser().parseFromString(html, "text/html");
  const removeAccents = (text) => text.normalize("NFD").replace(/\p{Mark}/gu, "").toLowerCase();

  // Most TeX symbols are HTML entities of the same name. Other commands only affect formatting, and are dropped.
  function convertTexCommand(_, name) {
    const character = parseHtml(`&${name};`).body.textContent;
    return character.endsWith(";") ? "" : character;
  }

  function convertTexToText(tex) {
    if (/^\s*\\\[|\\(t?frac|sqrt|sum|int|begin)/.test(tex)) return " … ";
    return tex.replace(/\\([a-zA-Z]+)/g, convertTexCommand).replace(/\\.|[{}_]/g, "");
  }

  const makeOriginalSummary = Search.makeSearchSummary;
  Search.makeSearchSummary = (html, keywords, anchor) => {
    const page = parseHtml(html);
    page.querySelectorAll("details.hide, details.rerun, .onlyprint").forEach((element) => element.remove());
    page.querySelectorAll(".math").forEach((math) => math.replaceWith(convertTexToText(math.textContent)));
    const accentedWords = page.body.textContent.match(/[a-z]*[À-ÿ][a-zÀ-ÿ]*/gi) ?? [];
    const accentedKeywords = accentedWords.filter((word) => [...keywords].some((keyword) => removeAccents(word).startsWith(keyword)));
    return makeOriginalSummary(page.documentElement.outerHTML, [...keywords, ...accentedKeywords], anchor);
  };
});
