import { fileURLToPath } from "node:url";
import { type NativeModel, native } from "./native.ts";
import { checkType } from "./validate.ts";

/** The weights of a residual echo suppressor from `adaline train-suppressor`. Cancellers can share one. */
export class Suppressor {
  readonly #model: NativeModel;

  private constructor(path: string) {
    this.#model = native.loadModel(path);
  }

  /** Reads a weight file synchronously. Throws an `Error` if it is missing, corrupt or of another kind. */
  static load(path: string | URL): Suppressor {
    checkType(typeof path === "string" || path instanceof URL, "path", path, "a string or URL");
    return new Suppressor(typeof path === "string" ? path : fileURLToPath(path));
  }

  /** @internal */
  static unwrap(model: Suppressor | undefined): NativeModel | undefined {
    if (model === undefined) {
      return undefined;
    }
    checkType(model instanceof Suppressor, "model", model, "a Suppressor");
    return model.#model;
  }
}
