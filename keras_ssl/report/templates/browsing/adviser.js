// Suggests labels, and the photo to label next. It knows nothing of the page.
//
// The next photo is the one that best stands for those that no labelled photo is like yet, each
// weighed by how unsure its suggestion is (uncertainty herding; Bae et al., 2025).

const POOL = 1500, PENALTY = 0.3, LABELS_BEFORE_DOUBT = 20;

class Adviser {
  // `features` has a row of `width` for each photo, at unit length. `order` has those to offer.
  constructor(features, width, order) {
    Object.assign(this, { features, width, order, labels: new Map(), pool: [] });
  }

  cosine(a, b) {
    const { features, width } = this;
    let sum = 0;
    for (let i = a * width, j = b * width, end = i + width; i < end; ) sum += features[i++] * features[j++];
    return sum;
  }

  // `label` is `null` to take one away.
  set(row, label) {
    label === null ? this.labels.delete(row) : this.labels.set(row, label);
    this.weights = null;
    this.nearest?.forEach((other, place) => {
      if (label !== null) this.cover(place, row);
      else if (other == row) this.coverAnew(place);
    });
  }

  cover(place, row) {
    const cosine = this.cosine(this.pool[place], row);
    if (cosine > this.covered[place]) [this.covered[place], this.nearest[place]] = [cosine, row];
  }

  coverAnew(place) {
    [this.covered[place], this.nearest[place]] = [0, -1];
    for (const row of this.labels.keys()) this.cover(place, row);
  }

  // Only so many photos are compared with each other, until they are used up.
  refill(isOpen) {
    const pool = (this.pool = this.order.filter(isOpen).slice(0, POOL)), size = pool.length;
    [this.cosines, this.covered, this.nearest] = [new Float32Array(size * size), new Float32Array(size), new Int32Array(size)];
    for (let i = 0; i < size; i++) {
      for (let j = 0; j <= i; j++) this.cosines[i * size + j] = this.cosines[j * size + i] = this.cosine(pool[i], pool[j]);
      this.coverAnew(i);
    }
  }

  // A ridge regression for each class, by Gauss and Jordan. Each class weighs the same.
  fit() {
    const { features, width } = this, sizes = new Map();
    for (const label of this.labels.values()) sizes.set(label, (sizes.get(label) ?? 0) + 1);
    const classes = [...sizes.keys()], columns = new Map(classes.map((label, i) => [label, width + i]));
    const rows = Array.from({ length: width }, () => new Float64Array(width + classes.length));
    for (const [row, label] of this.labels) {
      const x = features.subarray(row * width, (row + 1) * width), column = columns.get(label);
      const weight = this.labels.size / classes.length / sizes.get(label);
      for (let i = 0; i < width; i++) {
        const line = rows[i], value = weight * x[i];
        for (let j = i; j < width; j++) line[j] += value * x[j];
        line[column] += value;
      }
    }
    rows.forEach((line, i) => {
      line[i] += PENALTY;
      for (let j = 0; j < i; j++) line[j] = rows[j][i];
    });
    rows.forEach((pivot, i) => {
      for (const line of rows) {
        const factor = line == pivot ? 0 : line[i] / pivot[i];
        for (let j = i; factor && j < line.length; j++) line[j] -= factor * pivot[j];
      }
    });
    return classes.map((label) => [label, Float32Array.from(rows, (line, i) => line[columns.get(label)] / line[i])]);
  }

  // The likeliest class, and its lead over the next. There is none until there are two classes.
  suggest(row) {
    const { features, width } = this;
    let label = null, first = -Infinity, second = -Infinity;
    for (const [name, weights] of (this.weights ??= this.fit())) {
      let score = 0;
      for (let i = 0; i < width; i++) score += weights[i] * features[row * width + i];
      if (score > first) [label, first, second] = [name, score, first];
      else if (score > second) second = score;
    }
    return this.weights.length < 2 ? { label: null, lead: 0 } : { label, lead: first - second };
  }

  // It is `undefined` if every photo is labelled or skipped.
  next(skipped) {
    const isOpen = (row) => !this.labels.has(row) && !skipped.has(row);
    if (!this.pool.some(isOpen)) this.refill(isOpen);
    const { pool, cosines, covered } = this, size = pool.length, isEarly = this.labels.size < LABELS_BEFORE_DOUBT;
    const doubt = (row) => (isEarly ? 1 : Math.max(0.01, 1 - this.suggest(row).lead) ** 2);
    const doubts = Float32Array.from(pool, (row) => (isOpen(row) ? doubt(row) : 0));
    let best, most = -1;
    for (let i = 0; i < size; i++) {
      let gain = 0;
      for (let j = 0, start = i * size; doubts[i] && j < size; j++) {
        const more = cosines[start + j] - covered[j];
        if (more > 0) gain += doubts[j] * more;
      }
      if (doubts[i] && gain > most) [best, most] = [pool[i], gain];
    }
    return best;
  }
}
