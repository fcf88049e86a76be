//! A command's output on its way through the decoder and the window.
#![no_main]

use libfuzzer_sys::fuzz_target;
use pi_env::{OutputWindow, TextDecoder};
use pi_env_protocol::event::OutputStream::Stdout;
use pi_env_protocol::request::Window;

fuzz_target!(|input: (u8, u8, u8, &[u8])| {
    let (cut, max_bytes, max_lines, bytes) = input;
    let limits = Window { max_bytes: max_bytes.into(), max_lines: max_lines.into(), ..Window::default() };
    let (mut decoder, mut window, mut deliveries) = (TextDecoder::default(), OutputWindow::new(limits), Vec::new());
    for piece in bytes.chunks(usize::from(cut) + 1) {
        window.push(Stdout, &decoder.decode(piece));
        if piece[0] == 0 {
            deliveries.extend(window.take());
        }
    }
    window.push(Stdout, decoder.finish());
    deliveries.extend(window.take());

    let whole = String::from_utf8_lossy(bytes);
    let mut rest = whole.strip_prefix('\u{FEFF}').unwrap_or(&whole);
    let newlines = |text: &str| text.matches('\n').count() as u64;
    for delivery in deliveries {
        if let Some(skipped) = delivery.skipped {
            let gone;
            (gone, rest) = rest.split_at(skipped.bytes as usize);
            assert_eq!((skipped.newlines, skipped.ends_with_newline), (newlines(gone), gone.ends_with('\n')));
            assert!(delivery.text.len() as u64 > limits.max_bytes || newlines(&delivery.text) > limits.max_lines);
        }
        rest = rest.strip_prefix(&delivery.text).expect("text is delivered in order");
    }
    assert_eq!(rest, "");
});
