// The only code that holds the token or talks to the service.

const TIMEOUT_MS = 20_000;
const PING_MS = 3000;
const MAX_REST_MS = 5000;
let skewMs = 0;

/** Kept for this tab only: another program may have this port tomorrow, and could read what outlasts the tab. */
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

/** Fires `refused` when the token is turned down, and `outage`, whose detail is an error or undefined. */
export const connection = new EventTarget();

/** The service's time. A countdown must hold on a device whose clock is wrong. */
export const now = () => Date.now() + skewMs;

/** JavaScript would round an integer past 2^53, and show an approver another account than the call names. */
const exactly = (_, value, { source }) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value;

/** An error from here has `offline`, and one that the service sent has its `status`. */
const reach = (address, options, timeoutMs) =>
  fetch(address, { ...options, signal: AbortSignal.timeout(timeoutMs) }).catch(() => {
    const message = "The service does not answer. Check that `busmw up` or `busmw serve` is running.";
    throw Object.assign(new Error(message), { offline: true });
  });

/** A status or a search may rightly take many seconds. This never does, so it soon shows a frozen service. */
export const ping = () => reach("healthz", {}, PING_MS).then((response) => response.text());

export async function request(method, path, body) {
  const bearer = token.get();
  const options = { method, headers: { authorization: `Bearer ${bearer}` }, body: body && JSON.stringify(body) };
  const response = await reach(`v1/${path}`, options, TIMEOUT_MS);
  const skew = Date.parse(response.headers.get("date")) - Date.now();
  skewMs = Math.abs(skew) > 3000 ? skew : 0;
  if (response.ok) return JSON.parse(await response.text(), exactly);
  const { error = `The service answered ${response.status}` } = await response.json().catch(() => ({}));
  const refused = response.status === 401 || (response.status === 403 && method === "GET");
  if (refused && bearer === token.get()) connection.dispatchEvent(new Event("refused"));
  throw Object.assign(new Error(error), { status: response.status });
}

/** Empty parameters are left out. */
export const queryOf = (params) => new URLSearchParams(Object.entries(params).filter(([, value]) => value));

export const get = (path, params = {}) => request("GET", `${path}?${queryOf(params)}`);

/** Every page of the approvals or the grants, oldest first. */
export async function getAll(name) {
  const items = [];
  let page = {};
  do {
    page = await get(name, { after: page.cursor });
    items.push(...page[name]);
  } while (page.cursor);
  return items.sort((a, b) => a.createdAt - b.createdAt);
}

/** Whether the fault is in what was asked, so that the service is not to blame. */
export const isBadRequest = (error) => [400, 409, 413].includes(error.status);

const outages = new Map();

function report(work, error) {
  if (error) outages.set(work, error);
  else outages.delete(work);
  const errors = [...outages.values()];
  connection.dispatchEvent(new CustomEvent("outage", { detail: errors.find((each) => each.offline) ?? errors[0] }));
}

/** Repeats `work` until `signal` aborts. The longer it took, the longer the rest: the service has calls to decide. */
export async function poll(work, everyMs, signal, { whileHidden = false } = {}) {
  signal.addEventListener("abort", () => report(work));
  while (!signal.aborted) {
    const started = performance.now();
    if (whileHidden || !document.hidden) {
      const error = await work().then(
        () => null,
        (error) => error,
      );
      if (!signal.aborted) report(work, error);
    }
    const restMs = Math.min(4 * (performance.now() - started), MAX_REST_MS);
    await new Promise((resolve) => setTimeout(resolve, Math.max(everyMs, restMs)));
  }
}
