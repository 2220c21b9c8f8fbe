/* global $, make, Screen, sessionPath */
/* exported TerminalPanel */

const terminalRows = 24; // as high as #tube
const shell = ["sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"];
const cursorKeys = { ArrowUp: "A", ArrowDown: "B", ArrowRight: "C", ArrowLeft: "D", Home: "H", End: "F" };
const namedKeys = {
  Enter: "\r", Backspace: "\x7f", Tab: "\t", Escape: "\x1b", Insert: "\x1b[2~", Delete: "\x1b[3~", PageUp: "\x1b[5~", PageDown: "\x1b[6~",
  ...Object.fromEntries("OP OQ OR OS [15~ [17~ [18~ [19~ [20~ [21~".split(" ").map((code, i) => [`F${i + 1}`, `\x1b${code}`])),
};

// keyCode returns what a key sends, or nothing for one that is the browser's or that types text.
function keyCode({ key, code, ctrlKey, altKey, shiftKey, metaKey }, screen) {
  if (metaKey || (shiftKey && (key === "Tab" || key === "Insert"))) return undefined;
  if (key in cursorKeys) return `\x1b${ctrlKey ? "[1;5" : screen.applicationKeys ? "O" : "["}${cursorKeys[key]}`;
  if (key in namedKeys) return namedKeys[key];
  if (ctrlKey && !altKey && !shiftKey && key !== "v" && /^[a-z[\\\] ]$/i.test(key)) return String.fromCharCode(key.charCodeAt(0) & 0x1f);
  if (altKey && !ctrlKey && code === `Key${key.toUpperCase()}`) return `\x1b${key}`;
  return undefined;
}

function styledSpan({ colour, background, inverse, bold, faint, italic, underline }, className) {
  const span = make("span", className);
  Object.assign(span.style, {
    color: (inverse ? (background ?? "#060b15") : colour) ?? "", backgroundColor: (inverse ? (colour ?? "#dce5f3") : background) ?? "",
    fontWeight: bold ? "700" : "", opacity: faint ? "0.7" : "", fontStyle: italic ? "italic" : "", textDecoration: underline ? "underline" : "",
  });
  return span;
}

// lineElement gives each character beyond ASCII a box of its own, since its font may have another width.
function lineElement(line, cursor) {
  const runs = [];
  line.forEach(({ text, style, wide }, x) => {
    if (!text && line[x - 1]?.wide) return;
    const width = wide && !line[x + 1]?.text ? "wide" : text > "~" || text.length > 1 ? "narrow" : "";
    const className = x === cursor ? `${width} cursor` : width, last = runs.at(-1);
    if (last?.style === style && !last.className && !className) last.text += text || " ";
    else runs.push({ text: text || " ", style, className });
  });
  const end = runs.at(-1);
  if (!end.className && !end.style.background && !end.style.inverse) end.text = end.text.trimEnd();
  return make("div", "", ...runs.map((run) => Object.assign(styledSpan(run.style, run.className), { textContent: run.text })));
}

// A TerminalPanel shows one shell at a time, in a session of its own or in one that the caller has.
class TerminalPanel {
  #api;
  // link is the open terminal: its session, its process's path, its screen, and the input that waits to be sent.
  #link = null;
  #drawn = [];
  #frame = 0;

  constructor(api) {
    this.#api = api;
    const keys = $("keys"), typed = (event) => {
      if (event.isComposing) return;
      this.#type(keys.value.replaceAll("\n", "\r"));
      keys.value = "";
    };
    $("terminal-toggle").onclick = () => (this.#link ? this.close("closed") : this.open());
    $("tube").onclick = () => {
      if (getSelection().isCollapsed) keys.focus({ preventScroll: true });
    };
    keys.oninput = typed;
    keys.addEventListener("compositionend", typed);
    keys.onkeydown = (event) => {
      if (!event.isComposing && this.#press(event)) event.preventDefault();
    };
    keys.onpaste = (event) => {
      event.preventDefault();
      const text = event.clipboardData.getData("text").replaceAll("\x1b", "").replace(/\r?\n/g, "\r");
      this.#type(this.#link?.screen.bracketsPaste ? `\x1b[200~${text}\x1b[201~` : text);
    };
    const pad = { Esc: "Escape", Tab: "Tab", "^C": "c", "←": "ArrowLeft", "↓": "ArrowDown", "↑": "ArrowUp", "→": "ArrowRight" };
    $("keypad").replaceChildren(...Object.entries(pad).map(([label, key]) => Object.assign(make("button", "", label), {
      onmousedown: (event) => event.preventDefault(), // which would put a phone's keyboard away
      onclick: () => this.#press({ key, ctrlKey: key === "c" }),
    })));
    new ResizeObserver(() => this.#fit()).observe($("tube"));
    addEventListener("pagehide", () => this.close("closed"));
  }

  async open(session) {
    this.close("");
    $("terminal").hidden = false;
    $("past").replaceChildren();
    const link = { session, owned: !session, pending: "", stop: new AbortController() };
    // A program that asks faster than it reads gets no more answers.
    link.screen = new Screen(this.#columns(), terminalRows, (answer) => link.pending.length < 1024 && this.#send(link, answer));
    this.#link = link;
    this.#say("starting", "Close the terminal");
    this.#draw(link.screen);
    $("terminal").scrollIntoView({ block: "nearest" });
    $("keys").focus({ preventScroll: true });
    try {
      link.session ??= await this.#api.call("POST", "sessions", { json: {} });
      const { id, owner } = link.session, decoder = new TextDecoder();
      const process = await this.#api.call("POST", `${sessionPath(id)}/processes`, { owner, json: { argv: shell, terminal: { cols: link.screen.cols, rows: terminalRows } } });
      link.path = `${sessionPath(id)}/processes/${process.id}`;
      if (this.#link === link) this.#say(`in ${id}`, "Close the terminal");
      this.#send(link, "");
      const ended = await this.#api.follow(`${link.path}/wait`, { owner, signal: link.stop.signal }, (data) => {
        link.screen.write(decoder.decode(data, { stream: true }));
        this.#draw(link.screen);
      });
      this.#end(link, `the shell exited with ${ended.exit_code}`);
    } catch (error) {
      this.#end(link, error.message);
    }
  }

  close(why) {
    if (this.#link) this.#end(this.#link, why);
  }

  // end is called again for a link that was closed while it was being opened.
  #end(link, why) {
    link.stop.abort();
    const { session, path } = link, options = { owner: session?.owner, keepalive: true };
    if (session && !link.released) {
      link.released = link.owned || Boolean(path);
      if (link.owned) this.#api.call("DELETE", sessionPath(session.id), options).catch(() => {});
      else if (path) this.#api.call("POST", `${path}/signal`, { ...options, json: { signal: 1 } }).catch(() => {});
    }
    if (this.#link !== link) return;
    this.#link = null;
    this.#say(why, "Open a terminal");
    if (document.activeElement === $("keys")) $("terminal-toggle").focus();
  }

  #say(state, action) {
    $("terminal-state").textContent = state;
    $("terminal-toggle").textContent = action;
  }

  #columns() {
    return Math.max(20, Math.floor($("tube").clientWidth / ($("ruler").getBoundingClientRect().width / 10)));
  }

  #fit() {
    const link = this.#link, cols = link && this.#columns();
    if (!link?.path || cols === link.screen.cols) return;
    link.screen.resize(cols);
    this.#draw(link.screen);
    this.#api.call("POST", `${link.path}/resize`, { owner: link.session.owner, json: { cols, rows: terminalRows } }).catch(() => {});
  }

  #press(event) {
    const code = this.#link && keyCode(event, this.#link.screen);
    if (code) this.#type(code);
    return Boolean(code);
  }

  #type(text) {
    $("tube").scrollTop = $("tube").scrollHeight;
    if (this.#link) this.#send(this.#link, text);
  }

  // send makes one request at a time, which keeps the keys in order.
  async #send(link, text) {
    link.pending += text;
    if (link.sending || !link.path) return;
    link.sending = true;
    try {
      while (link.pending) {
        const body = link.pending;
        link.pending = "";
        await this.#api.call("POST", `${link.path}/input`, { owner: link.session.owner, body, signal: link.stop.signal });
      }
    } catch (error) {
      if (this.#link === link) this.#say(`input was lost: ${error.message}`, "Close the terminal");
    }
    link.sending = false;
  }

  // draw replaces only the lines that have changed, once for each frame.
  #draw(screen) {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => {
      const tube = $("tube"), past = $("past"), lines = $("lines"), atEnd = tube.scrollHeight - tube.scrollTop - tube.clientHeight < 20;
      past.append(...screen.past.splice(0).map((line) => lineElement(line, -1)));
      for (let extra = past.childElementCount - Screen.history; extra > 0; extra--) past.firstChild.remove();
      screen.lines.forEach((line, y) => {
        const cursor = screen.showsCursor && y === screen.y ? screen.x : -1, old = this.#drawn[y];
        if (old?.cursor === cursor && old.cells.length === line.length && line.every((cell, x) => cell === old.cells[x])) return;
        if (old) lines.children[y].replaceWith(lineElement(line, cursor));
        else lines.append(lineElement(line, cursor));
        this.#drawn[y] = { cursor, cells: [...line] };
      });
      if (atEnd) tube.scrollTop = tube.scrollHeight;
    });
  }
}
