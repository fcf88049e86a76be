//! What a holder does with its program's output before it logs it, for each kind of job.

use pi_env_common::output::{SpillFile, TextDecoder};
use pi_env_common::sys::TerminalSize;
use pi_env_protocol::event::OutputStream;
use pi_env_protocol::tools::jobs::{JobDefinition, JobState, Position};
use pi_env_screen::Screen;

use crate::jobs::log::LogWriter;
use crate::jobs::store::{End, now_ms};

const DEFAULT_LOG_BYTES: u64 = 64 * 1024 * 1024;
const MIN_LOG_BYTES: u64 = 64 * 1024;
const MAX_LOG_BYTES: u64 = 16 * 1024 * 1024 * 1024;

/// The job's log, and the filter that output passes through first.
pub struct Output {
    log: LogWriter,
    kind: Kind,
}

enum Kind {
    Plain,
    /// The log gets the output without its queries, which the screen has answered.
    Terminal(Box<Screen>),
    /// The log gets decoded text, and the spill file the bytes.
    Exec {
        decoders: [TextDecoder; 2],
        spill: Option<Box<SpillFile>>,
    },
}

/// How the program ended.
pub enum Ending {
    Exited(u32),
    Timeout,
}

/// What the holder has to do about a piece of output.
pub enum Reaction {
    Nothing,
    /// Write this to the terminal.
    Answer(Vec<u8>),
    /// The spill file has failed, which ends an `exec`.
    Kill,
}

impl Output {
    /// The definition's terminal size must have been checked.
    pub fn new(definition: &JobDefinition) -> Self {
        let kind = match (definition.terminal, &definition.exec) {
            (Some([cols, rows]), _) => {
                let mut screen = Screen::new(cols as u16, rows as u16);
                screen.set_light_theme(has_light_theme(definition));
                Kind::Terminal(Box::new(screen))
            }
            (None, Some(rules)) => {
                Kind::Exec { decoders: Default::default(), spill: rules.spill.map(SpillFile::new).map(Box::new) }
            }
            (None, None) => Kind::Plain,
        };
        let chosen_bytes = std::env::var("PI_ENV_JOB_LOG_BYTES").ok().and_then(|bytes| bytes.parse().ok());
        let keep_bytes = chosen_bytes.unwrap_or(DEFAULT_LOG_BYTES).clamp(MIN_LOG_BYTES, MAX_LOG_BYTES);
        // Claiming the job has made its folder the working directory.
        Self { log: LogWriter::new(".".into(), keep_bytes), kind }
    }

    pub fn printed(&self) -> Position {
        self.log.end()
    }

    pub fn screen(&mut self) -> Option<&mut Screen> {
        if let Kind::Terminal(screen) = &mut self.kind { Some(screen) } else { None }
    }

    /// Resizes a terminal's screen, and logs the new size for its viewers.
    pub fn resize(&mut self, size: TerminalSize) {
        if let Kind::Terminal(screen) = &mut self.kind {
            let mut for_log = Vec::new();
            screen.resize(size.cols, size.rows, &mut for_log);
            self.log.append(OutputStream::Stdout, &for_log);
        }
    }

    pub fn push(&mut self, stream: OutputStream, bytes: &[u8]) -> Reaction {
        match &mut self.kind {
            Kind::Plain => self.log.append(stream, bytes),
            Kind::Terminal(screen) => {
                let (mut for_log, mut answers) = (Vec::with_capacity(bytes.len()), Vec::new());
                screen.feed(bytes, &mut for_log, &mut answers);
                self.log.append(stream, &for_log);
                if !answers.is_empty() {
                    return Reaction::Answer(answers);
                }
            }
            Kind::Exec { decoders, spill } => {
                self.log.append(stream, decoders[stream as usize].decode(bytes).as_bytes());
                if spill.as_mut().is_some_and(|spill| !spill.push(bytes)) {
                    return Reaction::Kill;
                }
            }
        }
        Reaction::Nothing
    }

    /// Logs what was held back. Gives the job's last record, and a terminal's last screen.
    pub fn finish(&mut self, ending: Ending) -> (End, Option<Vec<u8>>) {
        let (mut last_screen, mut spill_path, mut spill_error) = (None, None, None);
        match &mut self.kind {
            Kind::Plain => {}
            Kind::Terminal(screen) => {
                let mut for_log = Vec::new();
                screen.finish(&mut for_log);
                self.log.append(OutputStream::Stdout, &for_log);
                last_screen = Some(screen.replay());
            }
            Kind::Exec { decoders, spill } => {
                for stream in [OutputStream::Stdout, OutputStream::Stderr] {
                    self.log.append(stream, decoders[stream as usize].finish().as_bytes());
                }
                (spill_path, spill_error) = spill.take().map(|spill| spill.finish()).unwrap_or_default();
            }
        }
        let (state, exit_code) = match ending {
            Ending::Exited(exit_code) => (JobState::Exited, Some(exit_code)),
            Ending::Timeout => (JobState::Timeout, None),
        };
        let spill_error = spill_error.map(|error| error.message);
        (
            End { state, exit_code, ended_at: Some(now_ms()), printed: self.log.end(), spill_path, spill_error },
            last_screen,
        )
    }
}

/// By a convention among terminals, `COLORFGBG` ends with the palette index of the background. 7 and 15 are the whites.
fn has_light_theme(definition: &JobDefinition) -> bool {
    let is_light = |colours: &str| matches!(colours.rsplit(';').next(), Some("7" | "15"));
    definition.env.iter().any(|(name, value)| name == "COLORFGBG" && is_light(value))
}
