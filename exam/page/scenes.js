/* global fraction, reading */
/* exported sceneOf, ink */
const ink = { text: "#e9eff9", dim: "#97a7c2", line: "#22314d", well: "#0b1526", good: "#56dd9c", bad: "#ff7583", runs: ["#4cc9f0", "#ffb454"] };

// A scene draws one tick of a run in a box of w by h pixels. It reads the run with run.at(tick, column),
// and marks a failure in the colour that it is given.
const sceneOf = (() => {
  const clamp = (value, most) => Math.max(-most, Math.min(most, value));

  function path(c, color, width, ...points) {
    c.beginPath();
    for (let i = 0; i < points.length; i += 2) c.lineTo(points[i], points[i + 1]);
    Object.assign(c, { strokeStyle: color, fillStyle: color, lineWidth: width, lineCap: "round", lineJoin: "round" });
    if (width) c.stroke();
    else c.fill();
  }

  function box(c, color, x, y, w, h, radius) {
    c.beginPath();
    c.roundRect(x, y, w, h, radius);
    c.fillStyle = color;
    c.fill();
  }

  const disc = (c, color, x, y, r) => box(c, color, x - r, y - r, 2 * r, 2 * r, r);

  function label(c, text, x, y, align = "center") {
    Object.assign(c, { fillStyle: ink.dim, font: "12px ui-monospace, monospace", textAlign: align });
    c.fillText(text, x, y);
  }

  function arrow(c, color, x, y, length) {
    if (Math.abs(length) < 4) return;
    const back = x + length - 7 * Math.sign(length);
    path(c, color, 2.5, x, y, x + length, y, back, y - 5, x + length, y, back, y + 5);
  }

  function sky(c, w, h) {
    const shade = c.createLinearGradient(0, 0, 0, h);
    shade.addColorStop(0, "#09111f");
    shade.addColorStop(1, "#182c4e");
    box(c, shade, 0, 0, w, h, 0);
  }

  function cartpole(c, w, h, run, tick, tone) {
    const metre = h * 0.39, rail = h * 0.53, x = run.at(tick, 0);
    const camera = x - clamp(x, Math.max(0, w / 2 / metre - 1.1));
    const screen = (at) => w / 2 + (at - camera) * metre;
    sky(c, w, h);
    path(c, "#3a4f78", 3, 0, rail + 20, w, rail + 20);
    for (let i = -Math.ceil(w / metre); i < w / metre; i++) {
      const mark = Math.round(camera) + i;
      path(c, "#3a4f78", 1.5, screen(mark), rail + 20, screen(mark), rail + 30);
      label(c, `${mark} m`, screen(mark), rail + 46);
    }
    const pole = (t, color) => {
      const foot = screen(run.at(t, 0)), theta = run.at(t, 2);
      const tip = [foot + metre * Math.sin(theta), rail - 8 - metre * Math.cos(theta)];
      path(c, color, 8, foot, rail - 8, ...tip);
    };
    for (let back = 6; back > 0; back--) {
      c.globalAlpha = 0.2 - 0.028 * back;
      pole(Math.max(0, tick - 3 * back), run.color);
    }
    c.globalAlpha = 1;
    box(c, "#d5e0f2", screen(x) - 36, rail - 14, 72, 24, 6);
    for (const side of [-21, 21]) {
      disc(c, "#7c8fb3", screen(x) + side, rail + 11, 8);
      disc(c, ink.well, screen(x) + side, rail + 11, 3);
    }
    pole(tick, tone);
    disc(c, ink.well, screen(x), rail - 8, 3);
    const force = clamp(run.at(tick, 4), 20);
    arrow(c, ink.text, screen(x) + 42 * Math.sign(force), rail - 2, 16 * Math.sign(force) * Math.sqrt(Math.abs(force)));
  }

  function lander(c, w, h, run, tick, tone) {
    const [x, y, , , angle, , fuel, wind, throttle] = Array.from({ length: 9 }, (_, i) => run.at(tick, i));
    const ground = h - 28, metre = Math.min((ground - 44) / Math.max(22, y * 1.1), (w / 2 - 24) / Math.max(22, Math.abs(x) * 1.1));
    const screen = (t) => [w / 2 + run.at(t, 0) * metre, ground - run.at(t, 1) * metre];
    sky(c, w, h);
    let blown = 0;
    for (let t = 0; t < tick; t++) blown += run.at(t, 7) * 0.35;
    for (let i = 0; i < 26; i++) {
      const at = (((i * 197 + blown * (0.7 + (i % 4) / 6)) % w) + w) % w, height = 12 + ((i * i * 37) % (ground - 24));
      path(c, "#97a7c233", 1.2, at, height, at - wind * 3, height);
    }
    box(c, "#1d2b45", 0, ground, w, h, 0);
    box(c, ink.good, w / 2 - 4 * metre, ground, 8 * metre, 5, 2);
    label(c, "pad", w / 2, ground + 20);
    label(c, `hidden wind ${wind.toFixed(1)} m/s`, 12, 22, "left");
    label(c, `fuel ${fuel.toFixed(1)} s`, w - 12, 22, "right");
    c.beginPath();
    for (let t = 0; t <= tick; t += 4) c.lineTo(...screen(t));
    Object.assign(c, { strokeStyle: `${run.color}77`, lineWidth: 1.5 });
    c.stroke();
    c.translate(...screen(tick));
    c.rotate(angle);
    const flame = fuel > 0 && tick < run.ticks - 1 ? Math.max(0, Math.min(1, throttle)) * (40 + 5 * Math.sin(tick)) : 0;
    path(c, "#ff8a3d", 0, -5, -7, 5, -7, 0, flame - 7);
    path(c, "#ffe9a8", 0, -2.5, -7, 2.5, -7, 0, flame / 2 - 7);
    path(c, "#97a7c2", 2, -11, 0, -5, -12, 5, -12, 11, 0);
    box(c, "#e9eff9", -6, -32, 12, 25, 2);
    path(c, tone, 0, -6, -31, 0, -44, 6, -31);
    disc(c, ink.well, 0, -23, 2.5);
  }

  const gaugePitch = 16;

  function gauges(c, w, h, run, tick, tone) {
    const { columns } = run, pitch = Math.min(64, (h - 12) / columns.length), left = w * 0.32, span = w * 0.36;
    const fits = Math.floor((left - 14) / 7.3);
    sky(c, w, h);
    columns.forEach((column, i) => {
      const y = h / 2 + (i - (columns.length - 1) / 2) * pitch, value = run.at(tick, i), name = [...column.name];
      label(c, name.length > fits ? `${name.slice(0, fits - 4).join("")}…${name.slice(-3).join("")}` : column.name, left - 10, y + 4, "right");
      box(c, ink.line, left, y - 5, span, 10, 5);
      box(c, tone, left, y - 5, 10 + (span - 10) * Math.max(0, Math.min(1, fraction(value, column))), 10, 5);
      label(c, reading(value, column), left + span + 10, y + 4, "left");
    });
  }

  // sceneOf returns how to draw a run, and the least height that it needs.
  return ({ layout, columns }) => {
    const scene = new Map([["cartpole 5", cartpole], ["lander 10", lander]]).get(`${layout.scene} ${columns.length}`) ?? gauges;
    const draw = (c, w, h, run, tick) => {
      // The pictures need some height, so in a low box they are drawn larger and shrunk.
      const zoom = scene === gauges ? 1 : Math.min(1, h / 170);
      c.scale(zoom, zoom);
      scene(c, w / zoom, h / zoom, run, Math.min(tick, run.ticks - 1), tick >= run.failed_at_tick ? ink.bad : run.color);
    };
    return { draw, height: scene === gauges ? 12 + gaugePitch * columns.length : 0 };
  };
})();
