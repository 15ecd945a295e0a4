// Lists what is hard to read on a page: words that are cut off, covered or broken. It also says if anything is green.
() => {
  const flaws = [];
  const buttons = [...document.querySelectorAll("button, input")].map((it) => it.getBoundingClientRect());
  const covers = (a, b) => a.left < b.right - 2 && b.left < a.right - 2 && a.top < b.bottom - 2 && b.top < a.bottom - 2;
  const pen = document.createElement("canvas").getContext("2d", { willReadFrequently: true });
  const greens = new Map();
  const isGreen = (colour) => {
    if (!greens.has(colour)) {
      pen.clearRect(0, 0, 1, 1);
      pen.fillStyle = colour;
      pen.fillRect(0, 0, 1, 1);
      const [red, green, blue] = pen.getImageData(0, 0, 1, 1).data;
      greens.set(colour, green > red + 30 && green > blue + 20);
    }
    return greens.get(colour);
  };
  for (const element of document.querySelectorAll("body *")) {
    const style = getComputedStyle(element);
    if (isGreen(style.color) || isGreen(style.backgroundColor)) flaws.push("green");
    if (!element.matches(".eh *") || !element.checkVisibility()) continue;
    // The viewer shows only the start of a listed text, and gives a long one a scroll bar.
    const isListed = element.closest(".line, [data-testid] .text");
    if (!isListed && style.overflow != "visible" && element.scrollWidth > element.clientWidth + 1) flaws.push(`cut: ${element.className}`);
    if (!isListed && style.overflow != "visible" && element.scrollHeight > element.clientHeight + 1) flaws.push(`cut: ${element.className}`);
    for (const node of isListed ? [] : element.childNodes) {
      if (node.nodeType != Node.TEXT_NODE) continue;
      for (const word of [...node.data.matchAll(/[\w.]+/g)].slice(0, 12)) {
        const range = new Range();
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        const boxes = [...range.getClientRects()];
        if (new Set(boxes.map((box) => box.top)).size > 1) flaws.push(`broken: ${word[0]}`);
        if (boxes.some((box) => box.right > innerWidth)) flaws.push(`off the page: ${word[0]}`);
        if (boxes.some((box) => buttons.some((button) => covers(button, box)))) flaws.push(`covered: ${word[0]}`);
      }
    }
  }
  return flaws;
}
