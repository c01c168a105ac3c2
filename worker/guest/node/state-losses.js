// Follows a lost object up to all that hold it. Objects are numbers here.

class Losses {
  lost = new Set();
  // Pairs of a part and its holder.
  links = new Int32Array(1024);
  length = 0;

  link(part, whole) {
    if (this.length === this.links.length) {
      const larger = new Int32Array(2 * this.length);
      larger.set(this.links);
      this.links = larger;
    }
    this.links[this.length++] = part;
    this.links[this.length++] = whole;
  }

  /** Returns all that are lost, of `count`. */
  spread(count) {
    if (this.lost.size === 0) {
      return this.lost;
    }
    // A list of links for each part.
    const first = new Int32Array(count).fill(-1);
    const next = new Int32Array(this.length / 2);
    for (let link = 0; link < next.length; link++) {
      next[link] = first[this.links[2 * link]];
      first[this.links[2 * link]] = link;
    }
    // The set grows as it is read.
    for (const part of this.lost) {
      for (let link = first[part]; link >= 0; link = next[link]) {
        this.lost.add(this.links[2 * link + 1]);
      }
    }
    return this.lost;
  }
}

module.exports = { Losses };
