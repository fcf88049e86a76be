//! Each operation by its name: its arguments into the core's types, and its result out. `js/operations.ts` has the
//! same table as types.

use js_sys::Array;
use pi_env_client::ops::dirs::{self, Listing, TreeOptions};
use pi_env_client::ops::exec::{self, Command};
use pi_env_client::ops::files::{self, Change};
use pi_env_client::ops::programs::{self, Launch};
use pi_env_client::ops::session::{self, HostKeyAction};
use pi_env_client::ops::watch::{self, Report, Scope};
use pi_env_client::ops::write::{self, Condition, SaveResult, Source};
use pi_env_client::ops::{self, Place, input, lines, read};
use pi_env_client::{Call, CallId, Failure, Outcome};
use pi_env_protocol::request::{FileVersion, WatchExclude, WatchMode};
use wasm_bindgen::JsValue;

use crate::runtime::{Caller, Content, fitted};
use crate::values::{self, Args, Record};

pub async fn run(call: &Call, name: &str, args: &Args, caller: &Caller) -> Outcome<JsValue> {
    // Boxed, so that a call holds the state of its own kind and not that of the largest.
    if let Some(opener) = args.get("opener").0.as_f64() {
        Box::pin(on_opened(call, name, CallId(opener as u32), args, caller)).await
    } else if args.get("onPath").flag(false) {
        Box::pin(on_path(call, name, &place(args, &args.get("path"))?, args, caller)).await
    } else {
        Box::pin(on_host(call, name, args, caller)).await
    }
}

async fn on_path(call: &Call, name: &str, place: &Place, args: &Args, mut caller: &Caller) -> Outcome<JsValue> {
    let options = args.get("options");
    let flag = |key, default| options.get(key).flag(default);
    match name {
        "absolutePath" => return Ok(values::string(&files::absolute_path(call, place).await?)),
        "canonicalPath" => return Ok(values::string(&files::canonical_path(call, place).await?)),
        "exists" => return Ok(files::exists(call, place).await?.into()),
        "fileInfo" => return Ok(values::file_info(files::file_info(call, place).await?)),
        "listDir" => return Ok(listing(caller, dirs::list_dir(call, place).await?).into()),
        "listFiles" => {
            let options = TreeOptions {
                hidden: flag("hidden", true),
                gitignore: flag("gitignore", true),
                exclude: options.get("exclude").optional(Args::strings)?.unwrap_or_default(),
                max_entries: options.get("maxEntries").maybe_number(),
                max_bytes: options.get("maxBytes").maybe_number(),
                timeout_ms: options.get("timeoutMs").maybe_number(),
            };
            let kinds = values::kinds();
            let mut visit = |path: &[u8], kind| fitted(caller.bytes(path, kinds[kind as usize].clone()));
            return Ok(dirs::list_files(call, place, options, &mut visit).await?.into());
        }
        "saveFile" => {
            let source = Content::new(args.get("content"), Some(caller))?;
            let SaveResult { saved, info, atomic } =
                write::save_file(call, place, &source, condition(&options.get("ifUnchanged"))).await?;
            return Ok(Record::new()
                .with("saved", saved)
                .maybe("info", info.map(values::file_info))
                .maybe("atomic", atomic)
                .into());
        }
        "readBinaryFile" | "readTextFile" => read::read_file(call, place, &mut caller).await?,
        "readTextLines" => lines::read_lines(call, place, options.get("maxLines").maybe_number(), &mut caller).await?,
        "writeFile" => write::write_file(call, place, &Content::new(args.get("content"), None)?).await?,
        "appendFile" => write::append_file(call, place, &Content::new(args.get("content"), Some(caller))?).await?,
        "openBinaryReader" => {
            return Ok(values::string(&read::open_reader(call, place, flag("noFollow", false)).await?));
        }
        "openTextLineReader" => return Ok(values::string(&lines::open_reader(call, place).await?)),
        "openDirReader" => return Ok(values::string(&dirs::open_reader(call, place).await?)),
        _ => {
            let change = match name {
                "createDir" => Change::CreateDir { recursive: flag("recursive", true) },
                "remove" => Change::Remove { recursive: flag("recursive", false), force: flag("force", false) },
                "truncateFile" => Change::Truncate(args.get("size").number()),
                "renameFile" => Change::Rename(args.get("to").text()?),
                "flushFile" => Change::Flush,
                _ => return Err(unknown()),
            };
            files::change(call, place, change).await?;
        }
    }
    Ok(JsValue::UNDEFINED)
}

async fn on_opened(call: &Call, name: &str, opener: CallId, args: &Args, mut caller: &Caller) -> Outcome<JsValue> {
    let number = |key| args.get(key).number();
    match name {
        "reader.info" => return Ok(values::file_info(read::info(call, opener).await?)),
        "reader.scanLines" => {
            let options = args.get("options");
            let (start, end) = (options.get("startLine").number(), options.get("endLine").maybe_number());
            let scan = read::scan_lines(call, opener, start, end).await?;
            let fields = [
                ("newlines", scan.newlines),
                ("start", scan.start),
                ("end", scan.end),
                ("firstLineEnd", scan.first_line_end),
                ("lastLineStart", scan.last_line_start),
                ("selectedBytes", scan.selected_bytes),
                ("firstLineBytes", scan.first_line_bytes),
            ];
            return Ok(fields.iter().fold(Record::new(), |scan, (key, value)| scan.with(key, *value as f64)).into());
        }
        "reader.next" => {
            let (entries, done) = dirs::next_page(call, opener, number("maxEntries")).await?;
            return Ok(listing(caller, entries).with("done", done).into());
        }
        "reader.readLine" => {
            if let Some(line) = lines::read_line(call, opener).await? {
                fitted(caller.bytes(&line.bytes, line.terminated.into()))?;
            }
        }
        "reader.read" => read::read_at(call, opener, number("offset"), number("length"), &mut caller).await?,
        "reader.close" => ops::close_reader(call, opener),
        "program.write" | "program.closeStdin" => {
            let content = (name == "program.write").then(|| Content::new(args.get("content"), None)).transpose()?;
            input::write(call, opener, content.as_ref().map(|content| content as &dyn Source)).await?;
        }
        "program.resize" => input::resize(call, opener, [number("cols"), number("rows")]).await?,
        "program.foreground" => {
            if let Some(front) = input::foreground(call, opener).await? {
                return Ok(Record::new().with("pid", front.pid).maybe("name", front.name).into());
            }
        }
        _ => return Err(unknown()),
    }
    Ok(JsValue::UNDEFINED)
}

async fn on_host(call: &Call, name: &str, args: &Args, caller: &Caller) -> Outcome<JsValue> {
    let options = args.get("options");
    let affix = |key| options.get(key).optional(Args::text);
    Ok(match name {
        "info" => session::info(call).await?.into(),
        "joinPath" => {
            let parts = args.get("parts").items()?.iter().map(Args::text).collect::<Outcome<Vec<_>>>()?;
            values::string(&files::join_path(call, &parts).await?)
        }
        "createTempDir" => values::string(&files::create_temp_dir(call, affix("prefix")?).await?),
        "createTempFile" => {
            let (prefix, suffix) = (affix("prefix")?.unwrap_or_default(), affix("suffix")?.unwrap_or_default());
            values::string(&files::create_temp_file(call, &prefix, &suffix).await?)
        }
        "exec" => {
            let exited = exec::exec(call, command(args, &options)?, caller).await?;
            Record::new().with("exitCode", exited.exit_code).maybe("spillPath", exited.spill_path).into()
        }
        "cleanup" => {
            exec::cleanup(call, args.get("owner").number() as u32);
            JsValue::UNDEFINED
        }
        "watch" => {
            let report = |report| {
                caller.report_cost(call);
                caller.notify(change(report));
            };
            watch::watch(call, scope(args, &options)?, &report).await?;
            JsValue::UNDEFINED
        }
        "openTerminal" | "openProcess" => {
            let launch = Launch {
                cwd: options.get("cwd").text()?,
                argv: options.get("argv").optional(Args::strings)?,
                env: args.get("env").pairs()?,
                inherit_env: options.get("inheritEnv").flag(true),
                terminal: options.numbers(["cols", "rows"]).filter(|_| name == "openTerminal"),
                keep: options.get("keep").optional(Args::string)?,
                leave_background: options.get("leaveBackground").flag(false),
            };
            programs::run(call, launch, caller).await?.into()
        }
        "attachTerminal" => programs::attach_terminal(call, &args.get("name").string()?, caller).await?.into(),
        "listTerminals" => {
            let terminals = programs::list_terminals(call).await?.into_iter();
            let describe = terminals.map(|kept| Record::new().with("name", kept.name).with("pid", kept.pid));
            describe.map(JsValue::from).collect::<Array>().into()
        }
        _ => {
            let action = match name {
                "scanHostKey" => HostKeyAction::Scan,
                "acceptHostKey" => HostKeyAction::Accept(args.get("lines").strings()?),
                "forgetHostKey" => HostKeyAction::Forget,
                _ => return Err(unknown()),
            };
            let keys = session::host_key(call, action).await?;
            Record::new()
                .with("lines", values::strings(&keys.lines))
                .with("fingerprints", values::strings(&keys.fingerprints))
                .into()
        }
    })
}

fn place(args: &Args, path: &Args) -> Outcome<Place> {
    Ok(Place { cwd: args.get("cwd").text()?, path: path.text()? })
}

fn condition(expected: &Args) -> Condition {
    match expected.numbers(["size", "mtimeMs"]) {
        Some([size, mtime_ms]) => Condition::Version(FileVersion::new(size as u64, mtime_ms)),
        None if expected.0.is_null() => Condition::Absent,
        None => Condition::Always,
    }
}

fn command(args: &Args, options: &Args) -> Outcome<Command> {
    let command = args.get("command");
    let (script, argv) =
        if command.0.is_string() { (Some(command.string()?), None) } else { (None, Some(command.strings()?)) };
    Ok(Command {
        owner: args.get("owner").number() as u32,
        script,
        argv,
        folder: Place {
            cwd: args.get("cwd").text()?,
            path: options.get("cwd").optional(Args::text)?.unwrap_or_default(),
        },
        shell_path: args.get("shellPath").optional(Args::string)?,
        shell_env: args.get("shellEnv").pairs()?,
        env: args.get("env").pairs()?,
        inherit_env: options.get("inheritEnv").flag(true),
        timeout_seconds: options.get("timeout").maybe_number(),
        spill: options.get("spill").numbers(["afterBytes", "afterLines"]),
        window: options.get("window").numbers(["maxBytes", "maxLines", "minIntervalMs", "bytesPerSecond"]),
        wants_output: options.get("onOutput").flag(false),
    })
}

fn scope(args: &Args, options: &Args) -> Outcome<Scope> {
    let mut targets = Vec::new();
    for target in args.get("targets").items()? {
        let exclude = target.get("exclude");
        let names = exclude.get("names").optional(Args::strings)?.unwrap_or_default();
        let exclude = WatchExclude { hidden: exclude.get("hidden").flag(false), names };
        targets.push((place(args, &target.get("path"))?, target.get("recursive").flag(false), exclude));
    }
    let mode = options.get("mode").optional(Args::string)?;
    Ok(Scope {
        targets,
        mode: [WatchMode::Native, WatchMode::Polling]
            .into_iter()
            .find(|known| mode.as_deref() == Some(mode_name(*known))),
        poll_interval_ms: options.get("pollIntervalMs").maybe_number(),
        max_directories: options.get("maxDirectories").maybe_number(),
    })
}

fn mode_name(mode: WatchMode) -> &'static str {
    if mode == WatchMode::Native { "native" } else { "polling" }
}

fn change(report: Report) -> JsValue {
    match report {
        Report::Covering(mode) => mode_name(mode).into(),
        Report::Paths(paths) => Record::new().with("kind", "paths").with("paths", values::strings(&paths)).into(),
        Report::Overflow => Record::new().with("kind", "overflow").into(),
    }
}

/// Entries go one by one, since JavaScript builds objects far faster than reflection does.
fn listing(caller: &Caller, listing: Listing) -> Record {
    let kinds = values::kinds();
    for (name, info) in &listing.entries {
        caller.entry(name, &kinds[info.kind as usize], info.size as f64, info.mtime_ms());
    }
    Record::new().with("prefix", values::string(&listing.prefix))
}

fn unknown() -> Failure {
    Failure::invalid("no such operation")
}
