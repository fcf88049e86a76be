//! Seeded properties of output decoding and of the output window.

use std::time::Duration;

use fastrand::Rng;
use pi_env::{Delivery, OutputWindow, TextDecoder};
use pi_env_protocol::MAX_PAYLOAD_BYTES;
use pi_env_protocol::event::OutputStream::{self, Stderr, Stdout};
use pi_env_protocol::request::Window;

#[test]
fn decoding_in_pieces_equals_decoding_the_whole() {
    const BYTES: &[u8] = b"a\n\xEF\xBB\xBF\xE2\x82\xAC\xF0\x9F\x98\x80\xC2\xED\xA0\xF4\x90\xFF";
    for seed in 0..50_000 {
        let rng = &mut Rng::with_seed(seed);
        let run = |_| {
            let start = rng.usize(..BYTES.len());
            &BYTES[start..rng.usize(start..=BYTES.len().min(start + 4))]
        };
        let bytes: Vec<u8> = (0..8).flat_map(run).copied().collect();
        let mut decoder = TextDecoder::default();
        let text: String = bytes.chunks(rng.usize(1..6)).map(|piece| decoder.decode(piece)).collect();
        let whole = String::from_utf8_lossy(&bytes);
        assert_eq!(text + decoder.finish(), whole.strip_prefix('\u{FEFF}').unwrap_or(&whole), "seed {seed}");
    }
}

fn newlines(text: &str) -> u64 {
    text.matches('\n').count() as u64
}

/// Checks one delivery against all that was pushed since the last, and says whether it skipped.
fn check(limits: Window, pushed: &[(OutputStream, String)], deliveries: &[Delivery]) -> bool {
    let whole: String = pushed.iter().map(|(_, text)| text.as_str()).collect();
    let exceeds = |text: &str| text.len() as u64 > limits.max_bytes || newlines(text) > limits.max_lines;
    assert!(deliveries.iter().all(|delivery| (1..=MAX_PAYLOAD_BYTES).contains(&delivery.text.len())));
    if let [Delivery { stream, skipped: Some(skipped), text }] = deliveries {
        let (gone, kept) = whole.split_at(skipped.bytes as usize);
        assert!(kept == text && !gone.is_empty());
        assert_eq!((skipped.newlines, skipped.ends_with_newline), (newlines(gone), gone.ends_with('\n')));
        assert_eq!(*stream, pushed[pushed.len() - 1].0);
        assert!(exceeds(kept), "a skip reaches into the window");
        assert!(!exceeds(&kept[kept.chars().next().unwrap().len_utf8()..]), "more could be skipped");
        return true;
    }
    let runs = pushed.chunk_by(|a, b| a.0 == b.0);
    let joined =
        runs.map(|run| Delivery { stream: run[0].0, skipped: None, text: run.iter().map(|piece| &*piece.1).collect() });
    assert!(deliveries.iter().cloned().eq(joined));
    false
}

#[test]
fn a_window_delivers_or_counts_every_byte_and_keeps_the_tail() {
    let mut skips = 0;
    for seed in 0..2000 {
        println!("seed {seed}");
        let rng = &mut Rng::with_seed(seed);
        // Some runs pass the size at which the window skips between deliveries.
        let scale = if seed % 100 == 0 { 5000 } else { 1 };
        let mut limit = |most: u64| if rng.u8(..5) == 0 { u64::MAX } else { rng.u64(..most * scale as u64) };
        let limits = Window { max_bytes: limit(60), max_lines: limit(6), ..Window::default() };
        let mut window = OutputWindow::new(limits);
        for _ in 0..4 {
            let count = rng.usize(..20);
            let piece = |_| {
                let text: String = (0..rng.usize(1..12)).map(|_| ["a", "\n", "€", "😀"][rng.usize(..4)]).collect();
                (if rng.bool() { Stdout } else { Stderr }, text.repeat(scale))
            };
            let pushed: Vec<_> = (0..count).map(piece).collect();
            pushed.iter().for_each(|(stream, text)| window.push(*stream, text));
            skips += u32::from(check(limits, &pushed, &window.take()));
        }
    }
    assert!((2000..7000).contains(&skips), "both outcomes are drawn often, with {skips} skips");
}

#[test]
fn a_window_wider_than_a_frame_fills_up_before_a_delivery_is_too_large() {
    for max_bytes in [5 << 20, u64::MAX] {
        let limits = Window { max_bytes, max_lines: u64::MAX, ..Window::default() };
        let (mut window, mut pushed) = (OutputWindow::new(limits), Vec::new());
        while !window.is_full() {
            pushed.push((Stdout, "x".repeat(65_536)));
            window.push(Stdout, &pushed[0].1);
        }
        check(limits, &pushed, &window.take());
        assert!(window.is_too_wide() && !window.is_full());
    }
}

#[test]
fn the_pause_is_the_longer_of_the_interval_and_the_time_to_read() {
    let window =
        OutputWindow::new(Window { max_bytes: 1000, max_lines: 9, min_interval_ms: 100, bytes_per_second: 500 });
    let pauses = [10, 500, 9000].map(|bytes| window.pause_after(bytes));
    assert_eq!(pauses, [100, 1000, 2000].map(Duration::from_millis));
}
