//! The line scanner, on a file that is cut anywhere.
#![no_main]

use libfuzzer_sys::fuzz_target;
use pi_env_protocol::LineScanner;

fuzz_target!(|input: (u8, u8, Option<u8>, &[u8])| {
    let (cut, start_line, more_lines, file) = input;
    let scan = |piece_bytes| {
        let start_line = u64::from(start_line);
        let mut scanner = LineScanner::new(start_line, more_lines.map(|more| start_line + 1 + u64::from(more)));
        file.chunks(piece_bytes).for_each(|piece| scanner.push(piece));
        scanner.finish()
    };
    let whole = scan(usize::MAX);
    assert_eq!(scan(usize::from(cut) + 1), whole);
    let text = String::from_utf8_lossy(&file[whole.start as usize..whole.end as usize]);
    let text = text.strip_prefix('\u{FEFF}').filter(|_| whole.start == 0).unwrap_or(&text);
    assert_eq!(whole.selected_bytes, text.len() as u64);
});
