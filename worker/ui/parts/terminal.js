// Draws the colours that a program's output asks for. Only the page's own few are used, and never a
// background, so no text can be hidden. Any other control sequence stays, and is shown as an escape.

import { h } from "../dom.js";

// biome-ignore lint/suspicious/noControlCharactersInRegex: a sequence begins with one
const STYLE_SEQUENCE = /\x1b\[([\d;:]{0,80})m(?:\x1b\[K)?/;
// Black and white, which are 0 and 7, get the colour of text.
const COLOURS = [null, "red", "green", "yellow", "blue", "magenta", "cyan", null];
const [RESET, BOLD, NOT_BOLD, DEFAULT_COLOUR] = [0, 1, 22, 39];
// These take "5;INDEX" or "2;RED;GREEN;BLUE". The first is for the text.
const EXTENDED_COLOURS = [38, 48, 58];

function extendedColour(rest) {
  const isIndexed = Number(rest.shift()) === 5;
  const [index] = rest.splice(0, isIndexed ? 1 : 3);
  return isIndexed && index < 16 ? COLOURS[index % 8] : null;
}

function applyCodes(style, parameters) {
  const rest = parameters.split(";");
  while (rest.length) {
    const [first, ...attached] = rest.shift().split(":");
    const code = Number(first);
    if (code === RESET || code === DEFAULT_COLOUR) style.colour = null;
    if ([RESET, BOLD, NOT_BOLD].includes(code)) style.weight = code === BOLD && "bold";
    if ((code >= 30 && code <= 37) || (code >= 90 && code <= 97)) style.colour = COLOURS[code % 10];
    if (EXTENDED_COLOURS.includes(code)) {
      const colour = extendedColour(attached.length ? attached : rest);
      if (code === EXTENDED_COLOURS[0]) style.colour = colour;
    }
  }
}

/** Returns a function that draws one text, a piece at a time. A colour lasts into the next piece. */
export function terminalPainter() {
  const style = {};
  return (text) =>
    text.split(STYLE_SEQUENCE).map((piece, index) => {
      if (index % 2) applyCodes(style, piece);
      if (index % 2 || !piece) return null;
      const classes = [style.colour, style.weight].filter(Boolean).join(" ");
      return classes ? h("span", { class: classes }, piece) : piece;
    });
}
