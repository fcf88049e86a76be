// Stands in for a daemon on another system. It answers every request with the `hello` reply that HELLO holds.
const [REQUEST, RESULT] = [1, 2];
const reply = Buffer.from(process.env.HELLO);

process.stdout.write(`PI-ENV ${process.argv.at(-1)}\n`);
let input = Buffer.alloc(0);
for await (const chunk of process.stdin) {
  input = Buffer.concat([input, chunk]);
  while (input.length >= 4 && input.length >= 4 + input.readUInt32BE()) {
    const head = Buffer.from(input.subarray(0, 13));
    input = input.subarray(4 + head.readUInt32BE());
    // A ping gets one back, which keeps the session alive.
    if (head[4] === REQUEST) head[4] = RESULT;
    head.writeUInt32BE(9 + reply.length);
    head.writeUInt32BE(reply.length, 9);
    process.stdout.write(Buffer.concat([head, reply]));
  }
}
