//! Picks the start script's lines and the daemon's sync line out of whatever else a login prints.
//!
//! The script says `PI-ENV:<token> <word> <details>`. The token is new for each launch, so no banner, profile or
//! echo of the script itself can be taken for it.

use std::io::Cursor;

use memchr::memmem;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::net::UnixStream;

use crate::diagnosis::printable;
use crate::{Progress, Report};

const MAX_LINE_BYTES: usize = 8192;
const NOISE_TAIL_BYTES: usize = 1024;
const LOGGED_NOISE_BYTES: usize = 4096;

/// What the host said next.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Heard {
    /// The script runs, on this system and processor.
    Probe(String),
    /// The name of something that the user should know.
    Warn(String),
    /// The script waits for the daemon's bytes.
    Upload,
    /// This many of them have arrived.
    Got(u64),
    /// The script gave up: the name of what it was doing, and the system's message.
    Fail(String, String),
    /// The daemon's hash is right, and the script is about to run it.
    Start,
    /// The daemon runs. Only frames follow.
    Sync,
    /// The stream has ended.
    End,
}

/// Reads a login's stdout, and gives the lines that belong to this launch.
pub(crate) struct Listener {
    stdout: UnixStream,
    scanner: Scanner,
}

impl Listener {
    pub fn new(stdout: UnixStream, token: &str, report: Report) -> Self {
        Self { stdout, scanner: Scanner::new(token, report) }
    }

    /// Safe to cancel.
    pub async fn next(&mut self) -> Heard {
        loop {
            if let Some(heard) = self.scanner.next() {
                return heard;
            }
            self.scanner.unread.reserve(MAX_LINE_BYTES);
            if !matches!(self.stdout.read_buf(&mut self.scanner.unread).await, Ok(1..)) {
                self.scanner.skip_noise(self.scanner.unread.len());
                return Heard::End;
            }
        }
    }

    /// The end of all that was not meant for us.
    pub fn noise(&self) -> String {
        printable(&[&self.scanner.noise_tail[..], &self.scanner.unread].concat())
    }

    /// What follows the sync line. Bytes read ahead are older than any request, so a reply lies past them.
    pub fn frames(&mut self) -> impl AsyncRead + Unpin {
        Cursor::new(std::mem::take(&mut self.scanner.unread)).chain(&mut self.stdout)
    }

    pub fn into_stdout(self) -> UnixStream {
        self.stdout
    }
}

struct Scanner {
    marker: String,
    sync_line: String,
    unread: Vec<u8>,
    noise_tail: Vec<u8>,
    logged: usize,
    report: Report,
}

impl Scanner {
    fn new(token: &str, report: Report) -> Self {
        let (marker, sync_line) = (format!("PI-ENV:{token} "), pi_env_protocol::sync_line(token));
        Self { marker, sync_line, unread: Vec::new(), noise_tail: Vec::new(), logged: 0, report }
    }

    fn next(&mut self) -> Option<Heard> {
        loop {
            let find = |text: &str| memmem::find(&self.unread, text.as_bytes());
            let sync = find(&self.sync_line);
            let start = find(&self.marker).into_iter().chain(sync).min();
            let Some((start, length)) = start.and_then(|at| Some((at, memchr::memchr(b'\n', &self.unread[at..])?)))
            else {
                self.skip_noise(self.unread.len().saturating_sub(MAX_LINE_BYTES));
                return None;
            };
            self.skip_noise(start);
            let line: Vec<u8> = self.unread.drain(..=length).collect();
            if sync == Some(start) {
                return Some(Heard::Sync);
            }
            let line = printable(&line[self.marker.len()..]);
            let (word, rest) = first_word(&line);
            return Some(match word {
                "probe" => Heard::Probe(rest.to_owned()),
                "warn" => Heard::Warn(rest.to_owned()),
                "upload" => Heard::Upload,
                "got" => Heard::Got(rest.parse().unwrap_or(0)),
                "fail" => Heard::Fail(first_word(rest).0.to_owned(), first_word(rest).1.to_owned()),
                "start" => Heard::Start,
                _ => continue,
            });
        }
    }

    fn skip_noise(&mut self, length: usize) {
        let noise = self.unread[..length].trim_ascii();
        let logged = &noise[..noise.len().min(LOGGED_NOISE_BYTES - self.logged)];
        self.logged += logged.len();
        for line in logged.split(|byte| *byte == b'\n').map(printable).filter(|line| !line.is_empty()) {
            (self.report)(Progress::Log(line));
        }
        self.noise_tail.extend(self.unread.drain(..length));
        self.noise_tail.drain(..self.noise_tail.len().saturating_sub(NOISE_TAIL_BYTES));
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn lines_are_found_in_noise_however_it_is_cut() {
        let noise = "PI-ENV:other probe x\nPI-ENV ".repeat(2000);
        let stream = format!("{noise}PI-ENV:t probe Linux x86_64\r\nPI-ENV:t fail write  disk full\n{noise}PI-ENV t\n");
        for piece in [7, 4096, stream.len()] {
            let mut scanner = Scanner::new("t", Arc::new(|_| {}));
            let mut heard = Vec::new();
            for bytes in stream.as_bytes().chunks(piece) {
                scanner.unread.extend_from_slice(bytes);
                heard.extend(std::iter::from_fn(|| scanner.next()));
                assert!(scanner.unread.len() <= MAX_LINE_BYTES && scanner.noise_tail.len() <= NOISE_TAIL_BYTES);
            }
            let fail = Heard::Fail("write".into(), "disk full".into());
            assert_eq!(heard, [Heard::Probe("Linux x86_64".into()), fail, Heard::Sync]);
        }
    }

    #[test]
    fn frames_after_the_sync_line_are_left_alone() {
        let mut scanner = Scanner::new("t", Arc::new(|_| {}));
        scanner.unread.extend_from_slice(b"PI-ENV t\n\0\0PI-ENV:t start\n");
        assert_eq!(scanner.next(), Some(Heard::Sync));
        assert_eq!(scanner.unread, b"\0\0PI-ENV:t start\n");
    }
}
