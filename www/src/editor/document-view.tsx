/** One file: its text, its picture, or why it has neither. */
import { useSignal, useSignalEffect } from "@preact/signals";
import { FileLock, FileX, TriangleAlert } from "lucide-preact";
import { useEffect, useLayoutEffect, useMemo, useRef } from "preact/hooks";
import { useIde } from "../shell/ide.ts";
import { Button, Empty, Notice } from "../ui/controls.tsx";
import { confirm } from "../ui/dialog.tsx";
import { bytes } from "../ui/format.ts";
import { explain } from "../workspace/errors.ts";
import { baseName, visible } from "../workspace/paths.ts";
import type { Buffer } from "./buffer.ts";
import type { Document } from "./document.ts";
import { findPlace } from "./place.ts";

export function DocumentView({ document }: { document: Document }) {
  const { transfers } = useIde();
  const [showing, buffer] = [document.copy.showing.value, document.buffer.value];
  if (buffer) return <TextView document={document} buffer={buffer} />;
  const download = <Button onClick={() => transfers.download(document.path)}>Download</Button>;
  switch (showing.kind) {
    case "loading":
      return <Empty title="Opening…">{showing.total > 0 && `${bytes(showing.done)} of ${bytes(showing.total)}`}</Empty>;
    case "text":
      return null;
    case "image":
      return <ImageView name={visible(baseName(document.path))} source={showing.blob} size={showing.info.size} />;
    case "missing":
      return <Empty icon={FileX} title="This file does not exist" />;
    case "refused":
      return (
        <Empty icon={FileLock} title={showing.reason}>
          <p>It has {bytes(showing.info.size)}. The editor leaves it as it is.</p>
          {download}
        </Empty>
      );
    case "failed":
      return (
        <Empty icon={TriangleAlert} title="Cannot open this file">
          <p>{explain(showing.error)}</p>
          <Button onClick={document.copy.sync}>Try again</Button>
        </Empty>
      );
  }
}

function TextView({ document, buffer }: { document: Document; buffer: Buffer }) {
  const host = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    host.current?.replaceChildren(buffer.view.dom);
    buffer.reveal();
    // A phone's keyboard takes the lower half, where the cursor may just have been put.
    const observer = new ResizeObserver(() => buffer.keepCursorInView());
    observer.observe(buffer.view.scrollDOM);
    return () => observer.disconnect();
  }, [buffer]);

  const wanted = document.wanted.value;
  useEffect(() => {
    if (wanted?.place) buffer.reveal(findPlace(wanted.place, buffer.doc, document.copy.base.value?.text));
    if (wanted?.focus) buffer.view.focus();
    document.wanted.value = undefined;
  }, [document, buffer, wanted]);

  return (
    <>
      {document.copy.conflict.value && <Conflict document={document} buffer={buffer} />}
      <OtherCopies document={document} />
      {/\.svg$/i.test(document.path) && <SvgPreview buffer={buffer} />}
      <div ref={host} class="editor-host" />
    </>
  );
}

function OtherCopies({ document }: { document: Document }) {
  const { editors } = useIde();
  const copies = editors.documents.value.filter(({ path }) => path === document.path);
  const next = copies[(copies.indexOf(document) + 1) % copies.length];
  if (!next || next === document) return null;
  return (
    <Notice tone="warning" actions={<Button onClick={() => editors.select(next)}>Show the next</Button>}>
      {`This file is open in ${copies.length} versions, so that no unsaved text is lost. Close those that you do not need.`}
    </Notice>
  );
}

function Conflict({ document, buffer }: { document: Document; buffer: Buffer }) {
  const { editors } = useIde();
  const disk = document.copy.conflict.value;
  const comparing = useSignal(false);
  const other = comparing.value ? document.copy.theirs.value?.text : undefined;
  useEffect(() => {
    buffer.compare(other);
    return () => buffer.compare(undefined);
  }, [buffer, other]);

  if (disk?.kind === "missing") {
    return (
      <Notice tone="warning" actions={<Button onClick={() => editors.save(document)}>Save it again</Button>}>
        This file was deleted on disk. This browser keeps its text until you close it.
      </Notice>
    );
  }
  if (disk?.kind !== "text") {
    // Other text can be undone, but this ends the buffer.
    const discard = async () => {
      if (await confirm("Discard your changes?", "They cannot be brought back.", "Discard")) document.copy.useDisk();
    };
    return (
      <Notice tone="warning" actions={<Button onClick={discard}>Use disk's</Button>}>
        This file is no longer text on disk, so your changes cannot be saved to it.
      </Notice>
    );
  }
  const compare = () => {
    comparing.value = true;
  };
  const actions = (
    <>
      {!comparing.value && (
        <Button tone="primary" onClick={compare}>
          Compare
        </Button>
      )}
      <Button onClick={() => document.copy.keepMine()}>{comparing.value ? "Done" : "Keep mine"}</Button>
      <Button onClick={() => document.copy.useDisk()}>Use disk's</Button>
    </>
  );
  return (
    <Notice tone="warning" actions={actions}>
      {comparing.value
        ? "Red is on disk and green is yours. Choose for each difference, then save."
        : "This file changed on disk while you were editing it."}
    </Notice>
  );
}

function ImageView({ name, source, size }: { name: string; source: Blob; size: number }) {
  const url = useMemo(() => URL.createObjectURL(source), [source]);
  useEffect(() => () => URL.revokeObjectURL(url), [url]);
  const about = useSignal("");
  const onLoad = ({ currentTarget: image }: { currentTarget: HTMLImageElement }) => {
    about.value = `${image.naturalWidth} × ${image.naturalHeight}`;
  };
  const onError = () => {
    about.value = "The browser cannot show this image";
  };
  return (
    <figure class="image-preview">
      <img src={url} alt={name} onLoad={onLoad} onError={onError} />
      <figcaption class="muted">
        {about.value} · {bytes(size)}
      </figcaption>
    </figure>
  );
}

/** In an <img>, and from a data URL that has no origin, an SVG runs no script. */
function SvgPreview({ buffer }: { buffer: Buffer }) {
  const url = useSignal<string>();
  useSignalEffect(() => {
    const { doc } = buffer.state.value;
    url.value =
      doc.length < 1 << 20 ? `data:image/svg+xml,${encodeURIComponent(doc.toString().toWellFormed())}` : undefined;
  });
  return url.value ? (
    <figure class="image-preview svg">
      <img src={url.value} alt="Preview" />
    </figure>
  ) : null;
}
