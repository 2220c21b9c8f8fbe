/* exported numeral, reading, seconds, fraction */

// numeral writes a value in so many digits, with an exponent only where that is much shorter.
function numeral(value, digits) {
  const rounded = +value.toPrecision(digits), size = Math.abs(rounded);
  if (!Number.isFinite(rounded)) return value.toExponential(digits - 1);
  return size !== 0 && (size < 1e-4 || size >= 1e7) ? rounded.toExponential() : `${rounded}`;
}

// reading writes a value finely enough to tell it from others in its column's range.
function reading(value, { low, high }) {
  const shared = Math.log10(Math.max(Math.abs(low), Math.abs(high)) / (high - low));
  return numeral(value, Math.min(17, 3 + Math.max(0, Math.round(shared))));
}

// seconds writes the time of a tick, with as many decimals as tell one tick from the next.
function seconds(tick, tickMS) {
  return `${((tick * tickMS) / 1000).toFixed(Math.max(2, Math.ceil(3 - Math.log10(tickMS))))} s`;
}

// fraction says where a value lies in its column's range. The halves keep the widest range finite.
function fraction(value, { low, high }) {
  return Math.max(-1e4, Math.min(1e4, (value / 2 - low / 2) / (high / 2 - low / 2) || 0));
}
