// Everything from the server is set as text, never as markup: channel names come from users.
const $ = (id) => document.getElementById(id);
const POLL_MS = 500;
const HISTORY_MS = 10_000;
const PALETTE = [[0, 0, 4], [81, 18, 124], [183, 55, 121], [252, 137, 97], [252, 253, 191]];

let rows = [];

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function tableRow(cells) {
  const row = element("tr");
  row.append(...cells.map((cell) => (cell instanceof Node ? cell : element("td", cell))));
  return row;
}

function hertz(value, digits = 8) {
  const [scale, unit] = [[1e9, "GHz"], [1e6, "MHz"], [1e3, "kHz"]].find(([s]) => Math.abs(value) >= s) ?? [1, "Hz"];
  return `${Number((value / scale).toPrecision(digits))} ${unit}`;
}

const percent = (share) => (share == null ? "" : `${(100 * share).toFixed(1)}%`);
const level = (dbm, dbfs) => (dbm != null ? `${dbm.toFixed(1)} dBm` : dbfs != null ? `${dbfs.toFixed(1)} dBFS` : "");
const seconds = (value) => (value < 1 ? `${Number((value * 1e3).toPrecision(3))} ms` : `${value.toFixed(1)} s`);

function showHealth({ name, status, faults }) {
  document.title = $("name").textContent = name;
  $("health").textContent = faults.join("; ") || "healthy";
  $("health").className = faults.length ? "" : "ok";
  if (!status) return;
  const facts = {
    Rate: hertz(status.rate_hz).replace("Hz", "S/s"),
    Observed: percent(status.observed_share),
    Dropped: status.dropped_samples.toLocaleString(),
    Noise: level(status.noise_dbm, status.noise_dbfs),
    Clipping: percent(status.clipping_share),
    Provider: status.provider,
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  $("facts").replaceChildren(...known.flatMap(([key, value]) => [element("dt", key), element("dd", value)]));
}

function limitText(limit) {
  return limit?.power_dbfs ? level(limit.power_dbm?.at(-1), limit.power_dbfs.at(-1)) : "";
}

function showChannels({ channels, status }) {
  const limits = new Map(status?.limits.map((limit) => [`${limit.freq_lower_hz} ${limit.channel}`, limit]));
  if (status?.limits.length) $("limit").textContent = `Limit, ${seconds(status.limits[0].lengths_s.at(-1))}`;
  $("channels").replaceChildren(...channels.map((c) => {
    const bar = element("td");
    bar.append(Object.assign(element("meter"), { value: c.occupancy ?? 0 }));
    return tableRow([c.name, hertz((c.lower_hz + c.upper_hz) / 2), element("td", c.state, c.state), percent(c.occupancy), bar,
      limitText(limits.get(`${c.lower_hz} ${c.name}`))]);
  }));
}

function showEvents(events) {
  const latest = [...events].sort((a, b) => b.sample_start - a.sample_start).slice(0, 18);
  $("events").replaceChildren(...latest.map((e) => tableRow([
    e.time?.slice(11, 23) ?? "",
    seconds(e.duration_s),
    hertz((e.freq_lower_hz + e.freq_upper_hz) / 2, 7),
    hertz(e.freq_upper_hz - e.freq_lower_hz, 3),
    e.snr_db == null ? "" : `${e.snr_db.toFixed(1)} dB`,
    level(e.power_dbm, e.power_dbfs),
    [e.ongoing && "ongoing", e.ofdm ? `OFDM ${e.ofdm.fft_len}/${e.ofdm.cp_len}` : e.kind, ...e.flags].filter(Boolean).join(", "),
  ])));
}

function colour(share) {
  const at = Math.min(Math.max(share, 0), 0.999) * (PALETTE.length - 1);
  const [from, to] = [PALETTE[Math.floor(at)], PALETTE[Math.floor(at) + 1]];
  return [...from.map((value, n) => value + (to[n] - value) * (at % 1)), 255];
}

function paintedRow([start, stop, lower, upper, text], darkest) {
  const levels = Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
  darkest ??= [...levels].sort((a, b) => a - b)[levels.length >> 2] - 3;
  const strip = new OffscreenCanvas(levels.length, 1);
  const pixels = Uint8ClampedArray.from([...levels].flatMap((byte) => colour((byte - darkest) / 35)));
  strip.getContext("2d").putImageData(new ImageData(pixels, levels.length), 0, 0);
  return { start, stop, lower, upper, strip, darkest };
}

function showWaterfall(live) {
  for (const row of live.rows) rows.push(paintedRow(row, rows.length % 200 ? rows.at(-1).darkest : null));
  if (!rows.length || !live.status) return;
  const now = rows.at(-1).stop;
  const span = live.seconds * live.status.rate_hz;
  rows = rows.filter((row) => row.stop > now - span);
  const lower = Math.min(...rows.map((row) => row.lower));
  const upper = Math.max(...rows.map((row) => row.upper));
  const { width, height } = $("waterfall");
  const x = (hz) => ((hz - lower) / (upper - lower)) * width;
  const y = (sample) => ((now - sample) / span) * height;
  const context = $("waterfall").getContext("2d");
  context.clearRect(0, 0, width, height);
  // In a sweep, each hop stands until it is visited again.
  const sweeping = upper - lower > 1.01 * live.status.rate_hz;
  for (const row of rows) {
    const top = sweeping ? 0 : Math.floor(y(row.stop));
    context.drawImage(row.strip, x(row.lower), top, x(row.upper) - x(row.lower), Math.ceil(y(row.start)) - top);
  }
  context.strokeStyle = "cyan";
  for (const e of live.events) {
    const top = e.ongoing ? 0 : y(e.sample_start + e.sample_count);
    context.strokeRect(x(e.freq_lower_hz) - 3, top, x(e.freq_upper_hz) - x(e.freq_lower_hz) + 6, y(e.sample_start) - top);
  }
  $("axis").replaceChildren(...[0, 1, 2, 3, 4].map((n) => element("span", hertz(lower + (n / 4) * (upper - lower), 7))));
}

async function get(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function pollLive() {
  try {
    const live = await get(`api/live?after=${rows.at(-1)?.start ?? -1}`);
    showHealth(live);
    showChannels(live);
    showEvents(live.events);
    showWaterfall(live);
  } catch {
    Object.assign($("health"), { textContent: "the daemon does not answer", className: "" });
    rows = []; // its sample count starts again when it comes back
  }
  setTimeout(pollLive, POLL_MS);
}

async function showHistory() {
  const periods = await get(`api/history?minutes=${$("span").value}`).catch(() => []);
  if (periods === null) return $("history").replaceChildren(tableRow(["Set history in the configuration to keep one."]));
  const starts = [...new Set(periods.map((p) => p.start))];
  const channels = new Map();
  for (const p of [...periods].sort((a, b) => a.freq_lower_hz - b.freq_lower_hz)) {
    const key = `${p.freq_lower_hz} ${p.channel}`;
    if (!channels.has(key)) channels.set(key, { name: p.channel, shares: new Map() });
    channels.get(key).shares.set(p.start, p.busy_s / (p.busy_s + p.idle_s));
  }
  const cell = (share) => {
    if (!Number.isFinite(share)) return "";
    const td = element("td", Math.round(100 * share));
    td.style.background = `rgb(0 150 160 / ${share})`;
    return td;
  };
  const label = (start) => ($("span").value > 1440 ? start.slice(8, 13).replace("T", " ") + "h" : start.slice(11, 16));
  $("history").replaceChildren(
    tableRow(["Busy %, UTC", ...starts.map(label)].map((text) => element("th", text))),
    ...[...channels.values()].map(({ name, shares }) => tableRow([name, ...starts.map((start) => cell(shares.get(start)))])),
  );
}

$("span").addEventListener("change", showHistory);
setInterval(showHistory, HISTORY_MS);
showHistory();
pollLive();
