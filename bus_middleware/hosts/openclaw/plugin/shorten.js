// Cutting text that may hold a secret. Half of one would no longer be recognised, so no word is cut in two.

/** A word is a run of the characters that keys and passwords are made of, up to this many. */
const MAX_WORD = 4096;
const IN_WORD = /(?!["'`<>])[!-~]/;

export function shorten(text, limit) {
  const characters = [...text.slice(0, 2 * limit + 2)];
  return characters.length > limit ? `${withoutLastWord(characters.slice(0, limit - 1).join(""))}…` : text;
}

/** For text that has been cut at its end. */
export function withoutLastWord(text) {
  let end = text.length;
  while (end > 0 && text.length - end < MAX_WORD && IN_WORD.test(text[end - 1])) end--;
  return text.slice(0, end);
}
