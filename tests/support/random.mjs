// Random choices that repeat for a seed.
import { createHash } from "node:crypto";

export function seeded(seed) {
  let draws = 0;
  const fraction = () => createHash("sha256").update(`${seed} ${++draws}`).digest().readUInt32BE() / 2 ** 32;
  const below = (count) => Math.floor(fraction() * count);
  return { below, chance: (odds) => fraction() < odds, pick: (items) => items[below(items.length)] };
}
