// Whether a person may be about to press something, in which case it must stay where it is.

let touchedAt = null;

for (const type of ["pointerdown", "pointermove"]) {
  addEventListener(type, (event) => (touchedAt = event.pointerType === "touch" ? performance.now() : null));
}
if (matchMedia("(pointer: coarse)").matches) touchedAt = -Number.MAX_VALUE;

/** A finger cannot be seen before it lands, so on a touch screen this holds for `touchMs` after each touch. */
export const aimedAt = (element, touchMs) =>
  (touchedAt === null ? element.matches(":hover") : performance.now() - touchedAt < touchMs) ||
  element.querySelector(":focus-visible") !== null;
