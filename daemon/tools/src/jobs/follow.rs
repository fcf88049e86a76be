//! Sending a job's output to one follower. The follower's tool reads the log itself, at the follower's pace, and asks
//! the holder only how far the job has come. So a job never waits for a follower.

use std::time::{Duration, Instant};

use pi_env_common::failure::Outcome;
use pi_env_protocol::event::OutputStream;
use pi_env_protocol::tools::jobs::{Follow, JobEvent, Position};

use super::control::ProgressWatcher;
use super::follow_text;
use super::log::LogReader;
use super::store::{End, Job};
use crate::frames::Stdio;

/// A terminal's viewer gets a fresh screen once it is this far behind and has not caught up for this long. The time
/// lets a viewer on a good link see all of a short burst.
const BEHIND_BYTES: u64 = 128 * 1024;
const BEHIND_TIME: Duration = Duration::from_secs(1);
/// A screen can be larger than a frame.
const REPLAY_PIECE_BYTES: usize = 1024 * 1024;

/// Sends events until the job has ended and all of its output is sent.
pub fn follow(job: &Job, options: Follow, client: &mut Stdio) -> Outcome<End> {
    let mut watcher = ProgressWatcher::new(job);
    let first = JobEvent { id: Some(job.id().into()), next: options.from, ..JobEvent::default() };
    client.event(&first, &[])?;
    if let Some(window) = options.window {
        return follow_text::follow(job, watcher, options.from.unwrap_or_default(), window, client);
    }

    let backlog_end = if options.wants_backlog { watcher.wait_for(0)?.printed.offset } else { 0 };
    let log = LogReader::new(job.folder(), options.from.unwrap_or_default());
    let mut follower = Follower { job, watcher, log, client, backlog_end, caught_up_at: Instant::now() };
    if job.has_terminal() && options.from.is_none() {
        follower.send_screen()?;
    }
    follower.run()
}

struct Follower<'a> {
    job: &'a Job,
    watcher: ProgressWatcher<'a>,
    log: LogReader,
    client: &'a mut Stdio,
    /// The follower asked for the log up to this offset, so no screen takes its place.
    backlog_end: u64,
    /// The last time at which the client was known to keep up: it was at most `BEHIND_BYTES` behind, or it had promptly
    /// taken all output and was waiting for more, or it had just got a screen.
    caught_up_at: Instant,
}

impl Follower<'_> {
    fn run(&mut self) -> Outcome<End> {
        let mut is_caught_up = false;
        loop {
            let offset = self.log.position().offset;
            let progress = self.watcher.wait_for(offset.saturating_add(1))?;
            let printed = progress.printed;
            if let Some(end) = progress.end.filter(|_| offset >= printed.offset) {
                return Ok(end);
            }
            if is_caught_up {
                self.caught_up_at = Instant::now();
            }
            self.send_next(printed)?;
            // A send that blocked for long leaves `caught_up_at` in the past, whatever it has sent.
            is_caught_up = self.log.position().offset >= printed.offset && self.caught_up_at.elapsed() < BEHIND_TIME;
        }
    }

    /// Sends the next piece of the log, or a screen in place of all that is left.
    fn send_next(&mut self, printed: Position) -> Outcome<()> {
        let offset = self.log.position().offset;
        let may_skip = self.job.has_terminal() && offset >= self.backlog_end;
        if printed.offset - offset <= BEHIND_BYTES {
            self.caught_up_at = Instant::now();
        } else if may_skip && self.caught_up_at.elapsed() >= BEHIND_TIME && self.send_screen()? {
            return Ok(());
        }

        let piece = self.log.read(printed)?;
        if piece.start.offset > offset {
            self.job.check_exists()?;
            if may_skip && self.send_screen()? {
                return Ok(());
            }
        }
        let event = JobEvent {
            offset: piece.start.offset,
            stream: Some(piece.stream),
            next: Some(self.log.position()),
            ..JobEvent::default()
        };
        self.client.event(&event, &piece.bytes)
    }

    /// False if the job has no screen to send.
    fn send_screen(&mut self) -> Outcome<bool> {
        let Some((replay, shown)) = self.watcher.screen()? else { return Ok(false) };
        let mut pieces = replay.chunks(REPLAY_PIECE_BYTES).peekable();
        while let Some(piece) = pieces.next() {
            let event = JobEvent {
                offset: shown.offset,
                stream: Some(OutputStream::Stdout),
                replay: true,
                next: pieces.peek().is_none().then_some(shown),
                ..JobEvent::default()
            };
            self.client.event(&event, piece)?;
        }
        self.log.seek(shown);
        self.caught_up_at = Instant::now();
        Ok(true)
    }
}
