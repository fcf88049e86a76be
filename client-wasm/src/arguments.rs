//! The arguments of the operations. `js/operations.ts` says which operation takes which.

use crate::typed::{Options, Pair, Path, arguments};
use crate::values::Args;

arguments! {
    /// What every operation on a path has.
    OnPath { cwd: Path, path: Path }

    /// A `Uint8Array`, which stays in JavaScript.
    WithContent { content: Args }
    SaveOptions { ifUnchanged: Args }
    Version { size: f64, mtimeMs: f64 }
    LineOptions { maxLines: Option<f64> }
    SearchOptions {
        pattern: String,
        regex: Option<bool>,
        caseSensitive: Option<bool>,
        wholeWord: Option<bool>,
        include: Option<Vec<String>>,
        exclude: Option<Vec<String>>,
        maxMatches: Option<f64>,
        replacement: Option<String>,
    }
    ReaderOptions { noFollow: Option<bool> }
    ChangeOptions { recursive: Option<bool>, force: Option<bool> }
    Truncate { size: f64 }
    Rename { to: Path }
    TempOptions { prefix: Option<Path>, suffix: Option<Path> }
    JoinPath { parts: Vec<Path> }
    ListOptions {
        hidden: Option<bool>,
        gitignore: Option<bool>,
        exclude: Option<Vec<String>>,
        maxEntries: Option<f64>,
        maxBytes: Option<f64>,
        timeoutMs: Option<f64>,
    }

    ReadRange { offset: f64, length: f64 }
    ScanOptions { startLine: f64, endLine: Option<f64> }
    NextPage { maxEntries: f64 }

    /// `command` is a script or an argv.
    Exec {
        owner: f64,
        command: Args,
        cwd: Path,
        shellPath: Option<String>,
        shellEnv: Vec<Pair>,
        env: Vec<Pair>,
        options: Options<ExecOptions>,
    }
    ExecOptions {
        cwd: Option<Path>,
        inheritEnv: Option<bool>,
        timeout: Option<f64>,
        spill: Option<Spill>,
        window: Option<OutputWindow>,
        onOutput: Args,
    }
    Spill { afterBytes: f64, afterLines: f64 }
    OutputWindow { maxBytes: f64, maxLines: f64, minIntervalMs: f64, bytesPerSecond: f64 }
    Cleanup { owner: f64 }

    Watch { cwd: Path, targets: Vec<WatchTarget>, options: Options<WatchOptions> }
    WatchTarget { path: Path, recursive: Option<bool>, exclude: Options<WatchExclusions> }
    WatchExclusions { hidden: Option<bool>, names: Option<Vec<String>> }
    WatchOptions { mode: Option<String>, pollIntervalMs: Option<f64>, maxDirectories: Option<f64> }

    OpenProgram { options: ProgramOptions, env: Vec<Pair> }
    ProgramOptions {
        cwd: Path,
        argv: Option<Vec<String>>,
        inheritEnv: Option<bool>,
        keep: Option<String>,
        leaveBackground: Option<bool>,
    }
    TerminalSize { cols: f64, rows: f64 }
    AttachTerminal { name: String }

    OnPort { port: f64, ttl: Option<f64> }
    OpenStorage { name: String, claimsAlways: bool, claimsIfFree: bool, generation: Option<f64> }

    AcceptHostKey { lines: Vec<String> }
}
