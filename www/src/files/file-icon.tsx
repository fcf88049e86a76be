/** An icon for a kind of file, and a path with its name first. */
import { Braces, File, FileCode, FileImage, FileText } from "lucide-preact";
import { Marked } from "../ui/controls.tsx";
import { baseName, parentOf, visible } from "../workspace/paths.ts";

const KINDS = [
  [/\.(png|jpe?g|gif|webp|avif|bmp|ico|svg)$/i, FileImage],
  [/\.(json[c5l]?|ya?ml|toml|ini|lock)$/i, Braces],
  [/\.(md|txt|rst|log)$|^LICEN[CS]E/i, FileText],
  [/\.([cm]?[jt]sx?|rs|go|py|rb|java|kt|swift|[ch](pp)?|cc|cs|php|lua|sql|sh|s?css|html|vue|svelte|zig)$/i, FileCode],
] as const;

export function FileIcon({ name }: { name: string }) {
  const Icon = KINDS.find(([pattern]) => pattern.test(name))?.[1] ?? File;
  return <Icon />;
}

/** `path` is relative. `marks` are indexes into it. */
export function FileLabel({ path, marks = [] }: { path: string; marks?: readonly number[] }) {
  const name = baseName(path);
  const start = path.length - name.length;
  const ranges = (from: number, to: number) =>
    marks.filter((at) => at >= from && at < to).map((at) => [at - from, at - from + 1] as const);
  return (
    <>
      <FileIcon name={name} />
      <span class="clip">
        <Marked text={visible(name)} ranges={ranges(start, path.length)} />
      </span>{" "}
      <span class="clip grow muted small">
        <Marked text={visible(parentOf(path))} ranges={ranges(0, start - 1)} />
      </span>
    </>
  );
}
