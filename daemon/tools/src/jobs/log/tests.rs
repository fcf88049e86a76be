//! Tests of the log's writer and reader together.

use pi_env_protocol::event::OutputStream::{Stderr, Stdout};

use super::*;

#[test]
fn a_reader_gets_each_byte_with_its_stream_and_a_gap_only_before_what_must_be_kept() {
    const KEEP_BYTES: u64 = 4096;
    for seed in 0..50 {
        let mut random = fastrand::Rng::with_seed(seed);
        let folder = tempfile::tempdir().unwrap();
        let mut writer = LogWriter::new(folder.path().into(), KEEP_BYTES);
        let mut reader = LogReader::new(folder.path(), Position::default());
        let mut printed = Vec::new();
        for _ in 0..20 {
            for _ in 0..random.usize(..60) {
                let stream = if random.bool() { Stdout } else { Stderr };
                let bytes: Vec<u8> = (0..random.usize(..300)).map(|_| random.u8(..16)).collect();
                writer.append(stream, &bytes);
                printed.extend(bytes.into_iter().map(|byte| (stream, byte)));
            }
            let end = writer.end();
            assert_eq!(logged_end(folder.path()).offset, printed.len() as u64);
            assert!(segment_starts(folder.path()).unwrap().len() <= 18, "seed {seed}");
            while reader.position().offset < end.offset && random.u8(..100) > 0 {
                let expected_offset = reader.position().offset;
                let piece = reader.read(end).unwrap();
                assert!(piece.start.offset == expected_offset || end.offset - piece.start.offset >= KEEP_BYTES);
                let (before, rest) = printed.split_at(piece.start.offset as usize);
                let read: Vec<_> = piece.bytes.iter().map(|byte| (piece.stream, *byte)).collect();
                assert!(!read.is_empty() && rest.starts_with(&read), "seed {seed}");
                assert_eq!(piece.start.newlines, before.iter().filter(|(_, byte)| *byte == b'\n').count() as u64);
            }
        }
    }
}

#[test]
fn text_is_never_cut_inside_a_character() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = LogWriter::new(folder.path().into(), 64 << 20);
    let text = "€".repeat(50_000);
    writer.append(Stdout, text.as_bytes());
    let (mut reader, mut read) = (LogReader::new(folder.path(), Position::default()), String::new());
    while reader.position() != writer.end() {
        read += &reader.read_text(writer.end()).unwrap().2;
    }
    assert_eq!(read, text);
}
