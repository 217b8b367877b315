// The address after the # says what is shown, so that a view, its filters and a decision can be linked to.

import { queryOf } from "./api.js";

export function route(hash = location.hash) {
  const [, view, query] = hash.match(/^#\/(\w+)\??(.*)/) ?? [];
  return { view, params: Object.fromEntries(new URLSearchParams(query)) };
}

export const href = (view, params = {}) => `#/${view}?${queryOf(params)}`.replace(/\?$/, "");
