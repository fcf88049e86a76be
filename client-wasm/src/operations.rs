//! Each operation by its name: its arguments into the core's types, and its result out. `js/operations.ts` has the
//! same table as types, and `arguments` the structs that both use.

use js_sys::Array;
use pi_env_client::ops::dirs::{self, Listing, TreeOptions};
use pi_env_client::ops::exec;
use pi_env_client::ops::files::{self, Change};
use pi_env_client::ops::programs::{self, Launch};
use pi_env_client::ops::search::{self, Search};
use pi_env_client::ops::session::{self, HostKeyAction};
use pi_env_client::ops::storage;
use pi_env_client::ops::watch::{self, Report, Scope};
use pi_env_client::ops::write::{self, Condition, SaveResult, Source};
use pi_env_client::ops::{self, Place, input, lines, read};
use pi_env_client::{Call, CallId, Failure, Outcome};
use pi_env_protocol::request::{FileVersion, WatchExclude, WatchMode};
use wasm_bindgen::JsValue;

use crate::arguments::*;
use crate::launch::{command, terminal_size};
use crate::runtime::{Caller, Content, fitted};
use crate::typed::or_empty;
use crate::values::{self, Args, Record};

pub async fn run(call: &Call, name: &str, args: &Args, caller: &Caller) -> Outcome<JsValue> {
    // Boxed, so that a call holds the state of its own kind and not that of the largest.
    if let Some(opener) = args.field::<Option<f64>>("opener")? {
        Box::pin(on_opened(call, name, CallId(opener as u32), args, caller)).await
    } else if args.field("onPath")? {
        let OnPath { cwd, path } = args.read()?;
        Box::pin(on_path(call, name, &Place { cwd: cwd.0, path: path.0 }, args, caller)).await
    } else if args.field("onJob")? {
        Box::pin(crate::jobs::run(call, name, args, caller)).await
    } else {
        Box::pin(on_host(call, name, args, caller)).await
    }
}

async fn on_path(call: &Call, name: &str, place: &Place, args: &Args, mut caller: &Caller) -> Outcome<JsValue> {
    let options = args.get("options");
    let content = || args.read::<WithContent>().map(|given| given.content);
    match name {
        "absolutePath" => return Ok(values::string(&files::absolute_path(call, place).await?)),
        "canonicalPath" => return Ok(values::string(&files::canonical_path(call, place).await?)),
        "exists" => return Ok(files::exists(call, place).await?.into()),
        "fileInfo" => return Ok(values::file_info(files::file_info(call, place).await?)),
        "listDir" => return Ok(listing(caller, dirs::list_dir(call, place).await?).into()),
        "listFiles" => {
            let given: ListOptions = options.read()?;
            let options = TreeOptions {
                hidden: given.hidden.unwrap_or(true),
                gitignore: given.gitignore.unwrap_or(true),
                exclude: given.exclude.unwrap_or_default(),
                max_entries: given.maxEntries,
                max_bytes: given.maxBytes,
                timeout_ms: given.timeoutMs,
            };
            let kinds = values::kinds();
            let mut visit = |path: &[u8], kind| fitted(caller.bytes(path, kinds[kind as usize].clone()));
            return Ok(dirs::list_files(call, place, options, &mut visit).await?.into());
        }
        "searchFiles" => {
            let given: SearchOptions = options.read()?;
            let request = Search {
                pattern: given.pattern,
                regex: given.regex == Some(true),
                case_sensitive: given.caseSensitive == Some(true),
                whole_word: given.wholeWord == Some(true),
                include: given.include.unwrap_or_default(),
                exclude: given.exclude.unwrap_or_default(),
                replacement: given.replacement,
                ..Search::default()
            };
            let found = |json: &[u8]| _ = caller.bytes(json, JsValue::UNDEFINED);
            return Ok(search::search(call, place, request, given.maxMatches, &found).await?.into());
        }
        "saveFile" => {
            let source = Content::new(content()?, Some(caller))?;
            let SaveResult { saved, info, atomic } =
                write::save_file(call, place, &source, condition(options.read()?)?).await?;
            return Ok(Record::new()
                .with("saved", saved)
                .maybe("info", info.map(values::file_info))
                .maybe("atomic", atomic)
                .into());
        }
        "readBinaryFile" | "readTextFile" => read::read_file(call, place, &mut caller).await?,
        "readTextLines" => lines::read_lines(call, place, options.read::<LineOptions>()?.maxLines, &mut caller).await?,
        "writeFile" => write::write_file(call, place, &Content::new(content()?, None)?).await?,
        "appendFile" => write::append_file(call, place, &Content::new(content()?, Some(caller))?).await?,
        "openBinaryReader" => {
            return Ok(values::string(
                &read::open_reader(call, place, options.read::<ReaderOptions>()?.noFollow == Some(true)).await?,
            ));
        }
        "openTextLineReader" => return Ok(values::string(&lines::open_reader(call, place).await?)),
        "openDirReader" => return Ok(values::string(&dirs::open_reader(call, place).await?)),
        _ => {
            let ChangeOptions { recursive, force } = options.read()?;
            let change = match name {
                "createDir" => Change::CreateDir { recursive: recursive.unwrap_or(true) },
                "remove" => Change::Remove { recursive: recursive == Some(true), force: force == Some(true) },
                "truncateFile" => Change::Truncate(args.read::<Truncate>()?.size),
                "renameFile" => Change::Rename(args.read::<Rename>()?.to.0),
                "flushFile" => Change::Flush,
                _ => return Err(unknown()),
            };
            files::change(call, place, change).await?;
        }
    }
    Ok(JsValue::UNDEFINED)
}

async fn on_opened(call: &Call, name: &str, opener: CallId, args: &Args, mut caller: &Caller) -> Outcome<JsValue> {
    match name {
        "reader.info" => return Ok(values::file_info(read::info(call, opener).await?)),
        "reader.scanLines" => {
            let ScanOptions { startLine: start, endLine: end } = args.field("options")?;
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
            let (entries, done) = dirs::next_page(call, opener, args.read::<NextPage>()?.maxEntries).await?;
            return Ok(listing(caller, entries).with("done", done).into());
        }
        "reader.readLine" => {
            if let Some(line) = lines::read_line(call, opener).await? {
                fitted(caller.bytes(&line.bytes, line.terminated.into()))?;
            }
        }
        "reader.read" => {
            let ReadRange { offset, length } = args.read()?;
            read::read_at(call, opener, offset, length, &mut caller).await?;
        }
        "reader.close" => ops::close_reader(call, opener),
        "program.write" | "program.closeStdin" => {
            let WithContent { content } = args.read()?;
            let content = (name == "program.write").then(|| Content::new(content, None)).transpose()?;
            input::write(call, opener, content.as_ref().map(|content| content as &dyn Source)).await?;
        }
        "program.resize" => input::resize(call, opener, terminal_size(args)?).await?,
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
    Ok(match name {
        "info" => session::info(call).await?.into(),
        "joinPath" => {
            let parts = args.read::<JoinPath>()?.parts.into_iter().map(|part| part.0).collect::<Vec<_>>();
            values::string(&files::join_path(call, &parts).await?)
        }
        "createTempDir" => {
            let prefix = options.read::<TempOptions>()?.prefix;
            values::string(&files::create_temp_dir(call, prefix.map(|prefix| prefix.0)).await?)
        }
        "createTempFile" => {
            let TempOptions { prefix, suffix } = options.read()?;
            values::string(&files::create_temp_file(call, &or_empty(prefix), &or_empty(suffix)).await?)
        }
        "exec" => {
            let exited = exec::exec(call, command(args.read()?)?, caller).await?;
            Record::new().with("exitCode", exited.exit_code).maybe("spillPath", exited.spill_path).into()
        }
        "cleanup" => {
            exec::cleanup(call, args.read::<Cleanup>()?.owner as u32);
            JsValue::UNDEFINED
        }
        "watch" => {
            let report = |report| {
                caller.report_cost(call);
                caller.notify(change(report));
            };
            watch::watch(call, scope(args.read()?), &report).await?;
            JsValue::UNDEFINED
        }
        "openTerminal" | "openProcess" => {
            let OpenProgram { options: given, env } = args.read()?;
            let launch = Launch {
                cwd: given.cwd.0,
                argv: given.argv,
                env,
                inherit_env: given.inheritEnv.unwrap_or(true),
                terminal: (name == "openTerminal").then(|| terminal_size(&options)).transpose()?,
                keep: given.keep,
                leave_background: given.leaveBackground == Some(true),
            };
            programs::run(call, launch, caller).await?.into()
        }
        "attachTerminal" => programs::attach_terminal(call, &args.read::<AttachTerminal>()?.name, caller).await?.into(),
        "listPorts" | "openPort" | "exposePort" => crate::ports::run(call, name, args, caller).await?,
        "openStorage" => {
            let crate::arguments::OpenStorage { name, claimsAlways, claimsIfFree, generation } = args.read()?;
            let generation = generation.map(|number| number as u64);
            let request =
                storage::OpenStorage { name, claims_always: claimsAlways, claims_if_free: claimsIfFree, generation };
            storage::open(call, request, &|json, bytes| _ = caller.bytes(bytes, json.into())).await?;
            JsValue::UNDEFINED
        }
        "listTerminals" => {
            let terminals = programs::list_terminals(call).await?.into_iter();
            let describe = terminals.map(|kept| Record::new().with("name", kept.name).with("pid", kept.pid));
            describe.map(JsValue::from).collect::<Array>().into()
        }
        _ => {
            let action = match name {
                "scanHostKey" => HostKeyAction::Scan,
                "acceptHostKey" => HostKeyAction::Accept(args.read::<AcceptHostKey>()?.lines),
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

fn condition(options: SaveOptions) -> Outcome<Condition> {
    Ok(match options.ifUnchanged.read::<Option<Version>>()? {
        Some(version) => Condition::Version(FileVersion::new(version.size as u64, version.mtimeMs)),
        None if options.ifUnchanged.0.is_null() => Condition::Absent,
        None => Condition::Always,
    })
}

fn scope(Watch { cwd, targets, options }: Watch) -> Scope {
    let target = |WatchTarget { path, recursive, exclude }| {
        let exclude = WatchExclude { hidden: exclude.hidden == Some(true), names: exclude.names.unwrap_or_default() };
        (Place { cwd: cwd.0.clone(), path: path.0 }, recursive == Some(true), exclude)
    };
    Scope {
        targets: targets.into_iter().map(target).collect(),
        mode: [WatchMode::Native, WatchMode::Polling]
            .into_iter()
            .find(|known| options.mode.as_deref() == Some(mode_name(*known))),
        poll_interval_ms: options.pollIntervalMs,
        max_directories: options.maxDirectories,
    }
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
    for name in &listing.invalid_names {
        caller.notify(name.into());
    }
    Record::new().with("prefix", values::string(&listing.prefix))
}

fn unknown() -> Failure {
    Failure::invalid("no such operation")
}
