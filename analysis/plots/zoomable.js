// Brings the charts of zoomable.py to life. A chart may have millions of samples, so each line gets only
// the lowest and the highest point of each stretch in view, and gets them anew at every zoom.
(() => {
  const STRETCHES = 1200;
  // A click finds a peak this share of the view away.
  const REACH = 0.012;
  const Library = window.Bokeh;
  Library.logger.set_level("warn");

  async function unpack(text) {
    const bytes = Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
  }

  // One line. Point i lies at about the sample first + i * pitch.
  async function decode(line, first) {
    const codes = new (line.bytes === 1 ? Uint8Array : Uint16Array)(await unpack(line.codes));
    const flags = line.flags && new Uint8Array(await unpack(line.flags));
    const [centre, scale, least, step] = line.scale;
    return {
      codes,
      pitch: line.pitch,
      isRough: line.bytes === 1,
      value: (i) => centre + scale * Math.sinh(least + codes[i] * step),
      sample: (i) => first + i * line.pitch,
      isFlagged: (i) => Boolean(flags && (flags[i >> 3] >> (i & 7)) & 1),
      // The first point between two samples, and the one after the last.
      between: (from, to) => [
        Math.max(Math.ceil((from - first) / line.pitch), 0),
        Math.min(Math.floor((to - first) / line.pitch) + 1, codes.length),
      ],
    };
  }

  function pointsInView(line, from, to) {
    const [start, stop] = line.between(from - line.pitch, to + line.pitch);
    const width = Math.ceil((stop - start) / STRETCHES);
    const points = [];
    for (let at = start; at < stop; at += width) {
      let low = at;
      let high = at;
      for (let i = at + 1; i < Math.min(at + width, stop); i++) {
        if (line.codes[i] < line.codes[low]) low = i;
        if (line.codes[i] > line.codes[high]) high = i;
      }
      points.push(Math.min(low, high));
      if (low !== high) points.push(Math.max(low, high));
    }
    return points;
  }

  // The point that lies farthest from zero. A flagged one beats any other.
  function peakBetween(line, from, to) {
    const merit = (i) => Math.abs(line.value(i)) + (line.isFlagged(i) ? 1e9 : 0);
    const points = pointsInView(line, from, to).filter((i) => from <= line.sample(i) && line.sample(i) <= to);
    return points.reduce((best, i) => (merit(i) > merit(best) ? i : best), points[0]);
  }

  async function decodeMarks(marks, first) {
    if (!marks) return () => undefined;
    const index = new Int32Array(await unpack(marks.index));
    for (let i = 1; i < index.length; i++) index[i] += index[i - 1];
    return (sample) => marks.labels[index[sample - first]];
  }

  // Everything here is added as text, since labels come from the user's files.
  function describe(place, heading, label) {
    place.replaceChildren(heading);
    const row = label?.startsWith("#") && document.getElementById(label.slice(1));
    if (row) {
      const link = Object.assign(document.createElement("a"), { href: label });
      link.textContent = row.querySelector(".instruction").textContent;
      let line = row;
      while (line && !line.querySelector(".place")?.textContent) line = line.previousElementSibling;
      const source = document.createElement("code");
      if (!row.classList.contains("placeless") && line) {
        source.textContent = [".place", ".source"].map((part) => line.querySelector(part).textContent).join("  ");
      }
      place.append(" ", link, document.createElement("br"), source);
    } else if (label && !label.startsWith("#")) {
      place.append(" ", label);
    }
  }

  async function show(element) {
    const chart = JSON.parse(element.querySelector("script").textContent);
    const first = chart.span[0];
    const panels = await Promise.all(chart.lines.map((lines) => Promise.all(lines.map((l) => decode(l, first)))));
    const labelOf = await decodeMarks(chart.marks, first);
    element.querySelector(".live").hidden = false;
    const views = await Library.embed.embed_item(chart.item, element.querySelector(".canvas"));
    const page = [...views][0].model.document;
    const named = (name) => page.get_model_by_name(name);
    const range = named("samples");
    const studied = panels.at(-1);

    function point(from, to) {
      const peaks = studied.map((line) => [line, peakBetween(line, from, to)]).filter(([, i]) => i !== undefined);
      if (!peaks.length || !chart.marks) return;
      const size = ([line, i]) => Math.abs(line.value(i));
      const [line, i] = peaks.reduce((best, peak) => (size(peak) > size(best) ? peak : best));
      const sample = Math.round(line.sample(i));
      const value = line.value(i).toLocaleString("en", { maximumSignificantDigits: line.isRough ? 2 : 3 });
      const where = `${line.pitch > 1 ? "Near sample" : "Sample"} ${sample.toLocaleString("en")}`;
      named("cursor").location = sample;
      describe(element.querySelector(".peak"), `${where}: ${value}.`, line.pitch > 1 ? undefined : labelOf(sample));
    }

    function redraw() {
      panels.forEach((lines, panel) =>
        lines.forEach((line, index) => {
          const points = pointsInView(line, range.start, range.end);
          const columns = (chosen) => ({ x: chosen.map(line.sample), y: chosen.map(line.value) });
          named(`line ${panel} ${index}`).data = columns(points);
          const flagged = named(`flagged ${panel} ${index}`);
          if (flagged) flagged.data = columns(points.filter(line.isFlagged));
        }),
      );
      point(range.start, range.end);
      element.dataset.view = `${Math.round(range.start)}:${Math.round(range.end)}`;
    }

    range.change.connect(redraw);
    named(`panel ${panels.length - 1}`).on_event("tap", (event) => {
      const reach = Math.max(REACH * (range.end - range.start), 0.5);
      point(event.x - reach, event.x + reach);
    });
    redraw();
    element.querySelector(".still").hidden = true;
  }

  // A long table is stored packed, to keep its page small.
  async function unpackRows(element) {
    element.innerHTML = new TextDecoder().decode(await unpack(element.dataset.packed));
    delete element.dataset.packed;
  }

  window.masklabCharts = async () => {
    await Promise.all([...document.querySelectorAll("tbody[data-packed]")].map(unpackRows));
    for (const element of document.querySelectorAll(".masklab-chart:not([data-started])")) {
      element.dataset.started = "yes";
      await show(element);
    }
  };
})();
