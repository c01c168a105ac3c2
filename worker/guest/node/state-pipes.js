// Writes and reads the lines and the bytes of a saved state.

const { Buffer } = require("node:buffer");
const { existsSync, readSync, writeSync } = require("node:fs");

const { parse } = JSON;
const { hrtime, memoryUsage } = process;

const PIECE = 32 * 1024;
// No line is longer: its items end at PIECE, and one has three strings, at six bytes a character.
const MAX_LINE_BYTES = 32 * PIECE;
const NEWLINE = 10;
const CHECK_EVERY_NS = 1_000_000n;

/** init has ended the save, as it does when a turn begins. */
class Ended extends Error {}
class NoMemory extends Error {}

class Writer {
  text = "";
  checkedAt = 0n;
  checkedBytes = 0;

  constructor(fd, path, spareBytes) {
    Object.assign(this, { fd, path, mostBytes: memoryUsage.rss() + spareBytes });
  }

  /** Node cannot fork, so this is what bounds a turn's wait. `extraBytes` may be taken next. */
  check(extraBytes) {
    const isSudden = extraBytes > this.checkedBytes + MAX_LINE_BYTES;
    if (!isSudden && hrtime.bigint() < this.checkedAt + CHECK_EVERY_NS) {
      return;
    }
    [this.checkedAt, this.checkedBytes] = [hrtime.bigint(), extraBytes];
    if (!existsSync(this.path)) {
      throw new Ended();
    }
    if (memoryUsage.rss() + extraBytes > this.mostBytes) {
      throw new NoMemory();
    }
  }

  /** The parts are JSON already, since a turn may have given every array a toJSON. */
  line(parts) {
    this.text += `[${parts.join(",")}]\n`;
    if (this.text.length >= PIECE) {
      this.flush();
    }
  }

  flush() {
    // Not Buffer.from, which would write in the pool that the session's small buffers lie in.
    const bytes = Buffer.allocUnsafeSlow(Buffer.byteLength(this.text));
    bytes.write(this.text);
    this.text = "";
    this.write(bytes);
  }

  write(bytes) {
    for (let at = 0; at < bytes.length; this.check(0)) {
      at += writeSync(this.fd, bytes, at, Math.min(bytes.length - at, PIECE));
    }
  }
}

class Reader {
  space = Buffer.allocUnsafeSlow(MAX_LINE_BYTES);
  rest = this.space.subarray(0, 0);

  constructor(fd) {
    this.fd = fd;
  }

  line() {
    let end = this.rest.indexOf(NEWLINE);
    while (end < 0) {
      const kept = this.rest.copy(this.space);
      this.rest = this.space.subarray(0, kept + this.readSome(this.space, kept));
      end = this.rest.indexOf(NEWLINE, kept);
    }
    const text = this.rest.toString("utf8", 0, end);
    this.rest = this.rest.subarray(end + 1);
    return parse(text);
  }

  bytes(length) {
    const bytes = new Uint8Array(length);
    let at = this.rest.copy(bytes);
    this.rest = this.rest.subarray(at);
    while (at < length) {
      at += this.readSome(bytes, at);
    }
    return bytes.buffer;
  }

  readSome(space, at) {
    const count = readSync(this.fd, space, at, Math.min(space.length - at, MAX_LINE_BYTES), null);
    if (count === 0) {
      throw new Error("they end too soon");
    }
    return count;
  }
}

module.exports = { NoMemory, PIECE, Reader, Writer };
