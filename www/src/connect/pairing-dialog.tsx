/** "Open on another device": a pairing link and its QR code. */
import { useSignal } from "@preact/signals";
import { useEffect } from "preact/hooks";
import { encode } from "uqr";
import { Button, Notice, Spinner } from "../ui/controls.tsx";
import { showDialog } from "../ui/dialog.tsx";
import { explain } from "../workspace/errors.ts";
import { pairingLink } from "./pairing.ts";
import type { FolderSession } from "./session.ts";

const NO_ADDRESS =
  "The relay has no address that another device can reach. Start a tunnel to it, and start it again with " +
  "--public-url and the tunnel's address.";

export function showPairingLink(session: FolderSession): void {
  void showDialog("Open on another device", (close) => <PairingLink session={session} close={close} />);
}

function PairingLink({ session, close }: { session: FolderSession; close(): void }) {
  const outcome = useSignal<{ link?: string; problem?: string }>({});
  useEffect(() => {
    const make = async () => pairingLink(session.login, await session.tokens.next(), session.root);
    void make()
      .then((link) => (link ? { link } : { problem: NO_ADDRESS }))
      .catch((error) => ({ problem: explain(error) }))
      .then((value) => {
        outcome.value = value;
      });
  }, [session, outcome]);
  const { link, problem } = outcome.value;
  return (
    <div class="stack">
      {problem && <Notice tone="error">{problem}</Notice>}
      {!problem && !link && <Spinner />}
      {link && (
        <>
          <QrCode text={link} />
          <p>
            Scan this with the other device, or open the link there. It works once, within ten minutes. That device can
            then do all that this one can, until it is removed.
          </p>
          <pre class="fingerprint">{link}</pre>
        </>
      )}
      <div class="actions">
        <Button onClick={close}>Close</Button>
      </div>
    </div>
  );
}

/** Dark on light in every theme, since not every camera reads the reverse. */
function QrCode({ text }: { text: string }) {
  const { data, size } = encode(text, { border: 4 });
  const squares = data.flatMap((row, y) => row.map((isDark, x) => (isDark ? `M${x} ${y}h1v1h-1z` : "")));
  return (
    <svg class="qr-code" viewBox={`0 0 ${size} ${size}`} role="img" aria-label="QR code of the link">
      <rect width={size} height={size} fill="#fff" />
      <path d={squares.join("")} fill="#000" shape-rendering="crispEdges" />
    </svg>
  );
}
