//! Following a job that stands in for an `exec`, through that operation's output window: the follower gets the tail
//! that it keeps, at the pace that it asked for, with exact counts of what was left out.

use std::time::{Duration, Instant};

use pi_env_common::failure::Outcome;
use pi_env_common::output::{Delivery, OutputWindow, count_newlines};
use pi_env_protocol::event::Skipped;
use pi_env_protocol::request::Window;
use pi_env_protocol::tools::jobs::{JobEvent, Position};

use super::control::ProgressWatcher;
use super::log::LogReader;
use super::store::{End, Job};
use crate::frames::Stdio;

/// During the pause between two deliveries, this is how often to look whether the job has ended.
const END_CHECK_INTERVAL: Duration = Duration::from_millis(5);

pub fn follow(
    job: &Job,
    mut watcher: ProgressWatcher,
    from: Position,
    limits: Window,
    client: &mut Stdio,
) -> Outcome<End> {
    let mut log = LogReader::new(job.folder(), from);
    let mut sender = Sender { client, window: OutputWindow::new(limits), sent: from, held_from: from };
    let (mut sent_at, mut pause) = (Instant::now(), Duration::ZERO);
    loop {
        // With text in hand, it must not wait for more.
        let wanted_bytes = if sender.window.is_empty() { log.position().offset.saturating_add(1) } else { 0 };
        let progress = watcher.wait_for(wanted_bytes)?;
        while log.position().offset < progress.printed.offset {
            let expected = log.position().offset;
            let (start, stream, text) = log.read_text(progress.printed)?;
            if start.offset > expected {
                job.check_exists()?;
                sender.skip_to(start, limits);
            }
            sender.window.push(stream, &text);
            if sender.window.is_full() {
                sender.send_held()?;
            }
        }
        if let Some(end) = progress.end {
            sender.send_held()?;
            return Ok(end);
        }
        match pause.checked_sub(sent_at.elapsed()) {
            Some(rest) => std::thread::sleep(rest.min(END_CHECK_INTERVAL)),
            None => (pause, sent_at) = (sender.send_held()?, Instant::now()),
        }
    }
}

struct Sender<'a> {
    client: &'a mut Stdio,
    window: OutputWindow,
    /// The follower knows of all output before this position.
    sent: Position,
    /// Where the window's content begins. It is past `sent` after a gap in the log.
    held_from: Position,
}

impl Sender<'_> {
    /// Drops what is held, which lies before a gap in the log and so cannot be part of the tail.
    fn skip_to(&mut self, start: Position, limits: Window) {
        self.window = OutputWindow::new(limits);
        self.held_from = start;
    }

    /// Gives the pause that the follower wants before the next delivery.
    fn send_held(&mut self) -> Outcome<Duration> {
        let mut text_bytes = 0;
        for Delivery { stream, skipped, text } in self.window.take() {
            let by_window = skipped.unwrap_or_default();
            let start = advance(self.held_from, by_window.bytes, by_window.newlines);
            let next = advance(start, text.len() as u64, count_newlines(text.as_bytes()));
            let skipped = (start.offset > self.sent.offset).then(|| Skipped {
                bytes: start.offset - self.sent.offset,
                newlines: start.newlines.saturating_sub(self.sent.newlines),
                ends_with_newline: by_window.ends_with_newline,
            });
            let event = JobEvent {
                offset: start.offset,
                stream: Some(stream),
                skipped,
                next: Some(next),
                ..JobEvent::default()
            };
            self.client.event(&event, text.as_bytes())?;
            (self.sent, self.held_from) = (next, next);
            text_bytes += text.len();
        }
        Ok(self.window.pause_after(text_bytes))
    }
}

fn advance(position: Position, bytes: u64, newlines: u64) -> Position {
    Position { offset: position.offset + bytes, newlines: position.newlines + newlines }
}
