/** A reason not to run, or not to go on, that is for the user to fix. It is printed without a stack. */
export class Refusal extends Error {
  override name = "Refusal";
}
