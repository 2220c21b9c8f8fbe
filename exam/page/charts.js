/* global fraction, ink, numeral, reading */
/* exported paint, chart, onPointing */

// paint gives draw a cleared canvas, measured in CSS pixels.
function paint(canvas, draw) {
  const w = canvas.clientWidth, h = canvas.clientHeight, c = canvas.getContext("2d");
  canvas.width = w * devicePixelRatio;
  canvas.height = h * devicePixelRatio;
  c.scale(devicePixelRatio, devicePixelRatio);
  draw(c, w, h);
}

// onPointing calls back with the x that a pointer chooses. A finger may be starting to scroll, so it chooses
// only by a tap, or once it has clearly moved sideways.
function onPointing(node, choose) {
  let start, dragging;
  node.onpointerdown = (event) => {
    if (event.target !== node) return;
    node.setPointerCapture(event.pointerId);
    [start, dragging] = [event, event.pointerType === "mouse"];
    if (dragging && event.buttons === 1) choose(event.offsetX);
  };
  node.onpointermove = (event) => {
    if (!start || event.buttons !== 1) return;
    const [sideways, upright] = [Math.abs(event.clientX - start.clientX), Math.abs(event.clientY - start.clientY)];
    dragging ||= sideways > 10 && sideways > 2 * upright;
    if (dragging) choose(event.offsetX);
    else if (upright > 10) start = undefined;
  };
  node.onpointerup = (event) => {
    if (start && event.button === 0) choose(event.offsetX);
    start = undefined;
  };
  node.onpointercancel = () => (start = undefined);
}

// chart plots one column of the runs, up to the last tick. It returns what draws the plot with its cursor at a tick.
function chart(canvas, runs, index, last, seek) {
  const column = runs[0].columns[index], { low, high } = column;
  const margin = 10 + 6.7 * Math.max(5, reading(low, column).length, reading(high, column).length);
  let traced = { w: 0 };

  // Each pixel keeps its lowest and highest value, so that no spike is lost.
  function trace(run, across, up) {
    const line = new Path2D(), stride = Math.max(1, Math.floor(last / canvas.clientWidth));
    for (let from = 0; from < run.ticks; from += stride) {
      const values = Array.from({ length: Math.min(stride, run.ticks - from) }, (_, i) => run.at(from + i, index));
      const ends = [Math.min(...values), Math.max(...values)];
      for (const value of values[0] > values.at(-1) ? ends.reverse() : ends) line.lineTo(across(from), up(value));
    }
    return line;
  }

  onPointing(canvas, (x) => seek(Math.round(((x - margin) / (canvas.clientWidth - margin - 4)) * last)));

  return (tick) => paint(canvas, (c, w, h) => {
    const across = (t) => margin + (t / Math.max(1, last)) * (w - margin - 4);
    const up = (value) => h - 20 - fraction(value, column) * (h - 28);
    if (traced.w !== w) traced = { w, lines: runs.map((run) => trace(run, across, up)) };
    Object.assign(c, { font: "11px ui-monospace, monospace", textAlign: "right", lineWidth: 1.6, lineJoin: "round" });
    for (const level of [low, high, ...(up(0) < up(low) - 12 && up(0) > up(high) + 12 ? [0] : [])]) {
      c.fillStyle = ink.line;
      c.fillRect(margin, up(level), w, 1);
      c.fillStyle = ink.dim;
      c.fillText(reading(level, column), margin - 6, up(level) + 4);
    }
    c.fillText(`${numeral((last * runs[0].layout.tick_ms) / 1000, 3)} s`, w, h - 3);
    c.rect(margin, 0, w, h - 16);
    c.clip();
    runs.forEach((run, i) => {
      c.fillStyle = `${ink.bad}99`;
      if (!run.passed) c.fillRect(across(run.failed_at_tick), 4, 1, h - 22);
      c.strokeStyle = run.color;
      c.stroke(traced.lines[i]);
    });
    c.fillStyle = ink.text;
    c.fillRect(across(tick), 0, 1, h - 16);
  });
}
