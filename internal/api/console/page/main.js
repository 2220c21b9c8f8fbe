/* global $, setText, Api, ActivityView, TerminalPanel, offerSnippets, showProviders */

const pollInterval = 1000;
const pollsPerInfo = 30;

$("sign-in").onsubmit = async (event) => {
  event.preventDefault();
  const token = $("token").value.trim(), api = new Api(token);
  $("token").value = "";
  try {
    if (!/^[!-~]+$/.test(token)) throw new Error("that is not a token");
    const activity = await api.call("GET", "activity");
    if ($("main").hidden) watch(api, activity);
  } catch (error) {
    $("refusal").textContent = `Not signed in: ${error.message}`;
    $("token").focus();
  }
};

$("sign-out").onclick = () => location.reload();

// watch asks for nothing while the page is out of sight.
async function watch(api, first) {
  const terminal = new TerminalPanel(api), view = new ActivityView(api, (session) => terminal.open(session));
  offerSnippets(api);
  $("caller").textContent = first.caller;
  $("role").textContent = first.admin ? "admin" : "caller";
  [$("sign-in").hidden, $("who").hidden, $("main").hidden] = [true, false, false];
  $("live-title").focus({ preventScroll: true });
  view.show(first);
  let infoDue = 0;
  for (;;) {
    if (infoDue-- <= 0) {
      infoDue = pollsPerInfo;
      api.call("GET", "info").then(showProviders, () => (infoDue = 0));
    }
    await new Promise((done) => setTimeout(done, pollInterval));
    if (document.hidden) await new Promise((done) => document.addEventListener("visibilitychange", done, { once: true }));
    try {
      view.show(await api.call("GET", "activity", { signal: AbortSignal.timeout(30_000) }));
      $("trouble").hidden = true;
    } catch (error) {
      const revoked = error.status === 401;
      setText($("trouble"), revoked ? "The token has been revoked. Sign out, and use another." : `These figures are old: ${error.message}. Trying again.`);
      $("trouble").hidden = false;
      if (revoked) return;
    }
  }
}
