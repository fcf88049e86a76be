//! Node's `fileURLToPath`.

use super::{Text, text, wire};
use crate::Host;

/// `None` for what is no `file://` URL or a malformed one, which then counts as a plain path.
pub fn to_path(host: &dyn Host, url: &[u16], windows: bool) -> Option<Text> {
    if !url.starts_with(&text("file://")) {
        return None;
    }
    let (server, encoded) = host.parse_url(&wire(url))?;
    let path = decode(&encoded, windows)?;
    match (windows, server.is_empty(), path.as_bytes()) {
        (false, true, _) => Some(text(&path)),
        (true, false, _) => Some(text(&[r"\\", &server, &path].concat())),
        (true, true, [b'\\', drive, b':', ..]) if drive.is_ascii_alphabetic() => Some(text(&path)[1..].to_vec()),
        _ => None,
    }
}

/// Refuses an encoded separator, which would change the path's shape.
fn decode(encoded: &str, windows: bool) -> Option<String> {
    let mut bytes = encoded.bytes();
    let mut decoded = Vec::new();
    while let Some(byte) = bytes.next() {
        decoded.push(match byte {
            b'/' if windows => b'\\',
            b'%' => {
                let mut digit = || char::from(bytes.next()?).to_digit(16);
                let byte = (digit()? * 16 + digit()?) as u8;
                Some(byte).filter(|byte| *byte != b'/' && !(windows && *byte == b'\\'))?
            }
            _ => byte,
        });
    }
    String::from_utf8(decoded).ok()
}
