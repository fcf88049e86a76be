//! What each request means to those who send it or pass it on. [`Request::meaning`] is the only place that decides
//! this, and it has no default, so a new operation does not compile until it has a row there.

use super::Request;
use crate::tools::Tool;

/// The grant that an operation needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Any grant at all.
    Any,
    /// It changes nothing.
    Read,
    /// It changes files.
    Write,
    /// It starts or drives a program.
    Exec,
    /// It makes a link to a port.
    Preview,
}

/// What a request can do to files, and how long it lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It changes nothing.
    Read,
    /// It changes files, as a command may.
    Mutation,
    /// It runs until it is stopped.
    Program,
    /// It drives a program.
    Input,
    /// It reports changes until it is stopped.
    Watch,
}

/// What has to follow when a request's caller leaves before its end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undo {
    /// It ends by itself, and leaves nothing open.
    Nothing,
    /// It runs on until it is cancelled.
    Cancel,
    /// Its reply may bring a handle, which must be closed.
    CloseHandle,
}

/// How the client and the relay treat a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Meaning {
    /// The grant that it needs; `None` if no grant covers it.
    pub access: Option<Access>,
    /// Whether it changes files, and how long it lives.
    pub role: Role,
    /// How to clean up after it.
    pub undo: Undo,
    /// Whether the host may take any time over it. If not, its delay on an empty link is the round trip.
    pub may_block: bool,
    /// The first grant of credit, for a program whose output waits for credit.
    pub credit: Option<u64>,
}

impl Meaning {
    fn new(access: Access, role: Role) -> Self {
        Self { access: Some(access), role, undo: Undo::Nothing, may_block: true, credit: None }
    }

    fn prompt(self) -> Self {
        Self { may_block: false, ..self }
    }

    fn undo(self, undo: Undo) -> Self {
        Self { undo, ..self }
    }
}

impl Request {
    /// How to treat this request.
    pub fn meaning(&self) -> Meaning {
        use Request::*;
        let read = Meaning::new(Access::Read, Role::Read);
        let write = Meaning::new(Access::Write, Role::Mutation);
        let input = Meaning::new(Access::Exec, Role::Input);
        let program = |role, credit| Meaning { credit, ..Meaning::new(Access::Exec, role).undo(Undo::Cancel) };
        let write_and_keep = |keep| write.undo(if keep { Undo::CloseHandle } else { Undo::Nothing });
        match self {
            Hello { .. } | Pace { .. } => Meaning::new(Access::Any, Role::Read).prompt(),
            Close { .. } => Meaning::new(Access::Any, Role::Read),

            Lstat { .. } | Realpath { .. } | Fstat { .. } => read.prompt(),
            Pread { .. } | Readdir { .. } => read,
            Open(_) | Opendir { .. } => read.undo(Undo::CloseHandle),
            ScanLines(_) | ListFiles(_) => read.undo(Undo::Cancel),
            Watch(_) => Meaning::new(Access::Read, Role::Watch).undo(Undo::Cancel),

            Write(request) => write_and_keep(request.keep),
            Save(request) => write_and_keep(request.keep),
            WriteChunk { .. } | SaveCommit { .. } | Truncate { .. } | Fsync { .. } => write,
            Rename { .. } | Mkdir { .. } | Rm { .. } | Mkdtemp { .. } => write,

            // The daemon ignores credit beside a window.
            Exec(exec) => program(Role::Mutation, exec.credit.filter(|_| exec.window.is_none())),
            Pty(pty) => program(Role::Program, pty.credit),
            Process(process) => Meaning {
                access: Some(process.tool.as_ref().map_or(Access::Exec, Tool::access)),
                ..program(process.tool.as_ref().map_or(Role::Program, Tool::role), process.credit)
            },
            PtyWrite { .. } | ProcessWrite { .. } | ProcessCloseStdin { .. } | AttachTerminal { .. } => input,
            PtyResize { .. } => input.prompt(),
            Credit { .. } | PtyForeground { .. } => Meaning::new(Access::Exec, Role::Read).prompt(),
            // The relay answers these, so their delay is not that of the whole path.
            ListTerminals => Meaning::new(Access::Exec, Role::Read),
            ExposePort { .. } => Meaning::new(Access::Preview, Role::Read),

            Unknown => Meaning { access: None, ..read },
        }
    }
}
