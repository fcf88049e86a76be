//! A job's log: what is read back after any writes, and reading it after its files were damaged.
#![no_main]

// The module is private to its crate, and needs nothing else from there.
#[path = "../../daemon/tools/src/jobs/log/mod.rs"]
mod log;

use std::fs;
use std::path::Path;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use libfuzzer_sys::fuzz_target;
use log::{LogReader, LogWriter, logged_end};
use pi_env_protocol::event::OutputStream;
use pi_env_protocol::tools::jobs::Position;

const KEEP_BYTES: u64 = 512;

fn write_and_read(folder: &Path, input: &mut Unstructured<'_>) -> Result<()> {
    let mut writer = LogWriter::new(folder.into(), KEEP_BYTES);
    let mut reader = LogReader::new(folder, Position::default());
    let mut printed = Vec::new();
    for _ in 0..input.int_in_range(0..=60)? {
        let stream = *input.choose(&[OutputStream::Stdout, OutputStream::Stderr])?;
        let length = input.int_in_range(0..=100)?;
        let bytes = input.bytes(length)?;
        writer.append(stream, bytes);
        printed.extend(bytes.iter().map(|byte| (stream, *byte)));
        let (from, end) = (reader.position(), writer.end());
        assert_eq!(logged_end(folder).offset, printed.len() as u64);
        if from.offset < end.offset && input.arbitrary()? {
            let piece = reader.read(end).unwrap();
            assert!(piece.start == from || end.offset - piece.start.offset >= KEEP_BYTES);
            let (before, rest) = printed.split_at(piece.start.offset as usize);
            let read: Vec<_> = piece.bytes.iter().map(|byte| (piece.stream, *byte)).collect();
            assert!(!read.is_empty() && rest.starts_with(&read));
            assert_eq!(piece.start.newlines, before.iter().filter(|(_, byte)| *byte == b'\n').count() as u64);
        }
    }
    Ok(())
}

fn damage(folder: &Path, input: &mut Unstructured<'_>) -> Result<()> {
    let mut files: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    files.sort();
    for file in files {
        match input.int_in_range(0..=3)? {
            1 => fs::remove_file(file).unwrap(),
            2 => fs::write(file, input.arbitrary::<&[u8]>()?).unwrap(),
            _ => {}
        }
    }
    Ok(())
}

fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let (for_writes, for_damage) = bytes.split_at(bytes.len() * 3 / 4);
    // Running out of input only ends that step.
    let _ = write_and_read(folder.path(), &mut Unstructured::new(for_writes));
    let end = logged_end(folder.path());
    let _ = damage(folder.path(), &mut Unstructured::new(for_damage));

    // A follower must reach the end, since it would spin on a read that makes no progress.
    let mut reader = LogReader::new(folder.path(), end);
    reader.seek(Position::default());
    while reader.position().offset < end.offset {
        let before = reader.position().offset;
        reader.read_text(end).unwrap();
        assert!((before + 1..=end.offset).contains(&reader.position().offset));
    }
});
