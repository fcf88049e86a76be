/** The tab that shows how a file differs from the last commit. */
export class Diff {
  readonly kind = "diff";

  constructor(readonly path: string) {}
}
