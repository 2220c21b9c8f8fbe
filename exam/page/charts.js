/* global ink */
/* exported paint, chart */

// paint gives draw a cleared canvas, measured in CSS pixels.
function paint(canvas, draw) {
  const w = canvas.clientWidth, h = canvas.clientHeight, c = canvas.getContext("2d");
  canvas.width = w * devicePixelRatio;
  canvas.height = h * devicePixelRatio;
  c.scale(devicePixelRatio, devicePixelRatio);
  draw(c, w, h);
}

// chart plots one column of the runs. It returns what draws the plot with its cursor at a tick.
function chart(canvas, runs, index, ticks, seek) {
  const { low, high } = runs[0].columns[index], margin = 46;
  const short = (value) => (Math.abs(value) < 1e4 ? `${+value.toFixed(Math.abs(value) < 10 ? 2 : Math.abs(value) < 100 ? 1 : 0)}` : value.toExponential(0));
  let traced = { w: 0 };

  // Each pixel keeps its lowest and highest value, so that no spike is lost.
  function trace(run, across, up) {
    const line = new Path2D(), stride = Math.max(1, Math.floor(ticks / canvas.clientWidth));
    for (let from = 0; from < run.ticks; from += stride) {
      const values = Array.from({ length: Math.min(stride, run.ticks - from) }, (_, i) => run.at(from + i, index));
      const ends = [Math.min(...values), Math.max(...values)];
      for (const value of values[0] > values.at(-1) ? ends.reverse() : ends) line.lineTo(across(from), up(value));
    }
    return line;
  }

  for (const type of ["pointerdown", "pointermove"]) {
    canvas.addEventListener(type, (event) => {
      if (event.buttons === 1) seek(Math.round(((event.offsetX - margin) / (canvas.clientWidth - margin - 4)) * (ticks - 1)));
    });
  }

  return (tick) => paint(canvas, (c, w, h) => {
    const across = (t) => margin + (t / Math.max(1, ticks - 1)) * (w - margin - 4);
    const up = (value) => h - 20 - ((value - low) / (high - low)) * (h - 28);
    if (traced.w !== w) traced = { w, lines: runs.map((run) => trace(run, across, up)) };
    Object.assign(c, { font: "11px ui-monospace, monospace", textAlign: "right", lineWidth: 1.6, lineJoin: "round" });
    for (const level of [low, high, ...(up(0) < up(low) - 12 && up(0) > up(high) + 12 ? [0] : [])]) {
      c.fillStyle = ink.line;
      c.fillRect(margin, up(level), w, 1);
      c.fillStyle = ink.dim;
      c.fillText(short(level), margin - 6, up(level) + 4);
    }
    c.fillText(`${short((ticks * runs[0].layout.tick_ms) / 1000)} s`, w, h - 3);
    c.rect(margin, 0, w, h - 16);
    c.clip();
    runs.forEach((run, i) => {
      c.fillStyle = `${ink.bad}99`;
      if (!run.passed) c.fillRect(across(Math.min(run.failed_at_tick, ticks - 1)), 4, 1, h - 22);
      c.strokeStyle = run.color;
      c.stroke(traced.lines[i]);
    });
    c.fillStyle = ink.text;
    c.fillRect(across(tick), 0, 1, h - 16);
  });
}
