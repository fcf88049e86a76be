//! Decides where each frame is served. It runs on the thread that reads, so nothing here may block.
//!
//! Handles and targets are looked up here, in the order of arrival, so a `close` never overtakes an earlier call.

use std::sync::Arc;

use pi_env_protocol::reply::Done;
use pi_env_protocol::request::{Handle, PaceMode, Request, Undo};
use pi_env_protocol::{Footprint, Frame, FrameType};

use crate::failure::{Outcome, invalid};
use crate::files::{self, Resource, Work, Writer};
use crate::hello::{Features, hello};
use crate::outbox::SMALL_BYTES;
use crate::pool::{Job, survive};
use crate::programs::{self, Kind, Stop};
use crate::session::{Abort, DaemonSession, Live, Reply, Responder};
use crate::threads::lock;
use crate::watch;

pub fn handle_frame(session: &Arc<DaemonSession>, frame: Frame) {
    survive(|| match frame.kind() {
        Some(FrameType::Request) => {
            let mut responder = Responder::new(session, frame.id());
            match join_parts(session, frame).and_then(|frame| Ok((Request::parse(frame.json())?, frame))) {
                Ok((request, frame)) => {
                    responder.gives_handle = request.meaning().undo == Undo::CloseHandle;
                    handle_request(session, offered_part(request, session.features), frame, responder);
                }
                Err(error) => responder.fail(error),
            }
        }
        Some(FrameType::Part | FrameType::Mark | FrameType::Receipt | FrameType::Discard)
            if !session.features.pacing => {}
        Some(FrameType::Part) => lock(&session.parts).entry(frame.id()).or_default().push(&frame),
        Some(FrameType::Mark) => session.outbox.answer_mark(&frame),
        Some(FrameType::Receipt) => session.outbox.handle_receipt(&frame),
        Some(FrameType::Discard) => {
            lock(&session.parts).remove(&frame.id());
            session.outbox.discard(frame.id());
        }
        Some(FrameType::Cancel) => match (session.live(frame.id()), frame.is_kill()) {
            (Some(Live::Program(control)), kill) => control.stop(if kill { Stop::Kill } else { Stop::Abort }),
            (Some(Live::Scan(abort)), false) => abort.set(),
            (Some(Live::Watch(inbox)), false) => inbox.cancel(),
            (None, _) if frame.is_withdrawal() => session.order.withdraw(session, frame.id()),
            _ => {}
        },
        _ => {}
    });
}

/// Puts the parts that came ahead of a request back into its frame.
fn join_parts(session: &DaemonSession, last: Frame) -> Outcome<Frame> {
    let mut parts = lock(&session.parts).remove(&last.id()).unwrap_or_default();
    parts.finish(last).map_err(|error| invalid(&format!("invalid request: {error}")))
}

/// The request as a daemon with only these features understands it.
fn offered_part(mut request: Request, features: Features) -> Request {
    match &mut request {
        Request::Open(open) if !features.prefetch => open.prefetch = None,
        Request::ScanLines(scan) if !features.prefetch => scan.prefetch = None,
        Request::Opendir { prefetch, packed, .. } if !features.prefetch => (*prefetch, *packed) = (None, None),
        Request::Exec(exec) if !features.credit => exec.credit = None,
        Request::Pty(pty) if !features.credit => pty.credit = None,
        Request::Process(process) if !features.tools && process.tool.is_some() => return Request::Unknown,
        Request::Process(process) if !features.credit => process.credit = None,
        Request::Pace { .. } if !features.pacing => return Request::Unknown,
        Request::Credit { .. } if !features.credit => return Request::Unknown,
        Request::Save(_) | Request::SaveCommit { .. } if !features.save => return Request::Unknown,
        _ => {}
    }
    request
}

fn handle_request(session: &DaemonSession, request: Request, frame: Frame, to: Responder) {
    let handles = &session.handles;
    let footprint = Footprint::of(&request).filter(|_| session.features.order);
    match request {
        Request::Hello { .. } => to.finish(Ok(hello(session.features))),
        Request::Pace { mode } => {
            if mode == PaceMode::Off {
                lock(&session.parts).clear();
            }
            session.outbox.set_pace(mode);
            to.finish(Ok(Done {}));
        }

        Request::Lstat { path } => pooled(to, move |_| files::lstat(&path)),
        Request::Realpath { path } => pooled(to, move |_| files::realpath(&path)),
        Request::Truncate { path, size } => change(footprint, to, move |_| files::truncate(&path, size)),
        Request::Fsync { path } => change(footprint, to, move |_| files::fsync(&path)),
        Request::Rename { path, to: new_path } => change(footprint, to, move |_| files::rename(&path, &new_path)),
        Request::Mkdir { path, recursive } => change(footprint, to, move |_| files::mkdir(&path, recursive)),
        Request::Rm { path, recursive, force } => change(footprint, to, move |_| files::rm(&path, recursive, force)),
        Request::Mkdtemp { path } => pooled(to, move |_| files::mkdtemp(&path)),
        Request::Write(write) => {
            let work = move |session: &DaemonSession| files::write(&session.handles, &write, frame.payload());
            match footprint {
                Some(footprint) => session.order.submit(footprint, true, to, boxed(work)),
                None => pooled(to, work),
            }
        }
        Request::Save(save) => {
            change(footprint, to, move |session| files::save(&session.handles, save, frame.payload()))
        }
        Request::Open(open) => pooled(to, move |session| files::open(session, &open)),
        Request::Opendir { path, prefetch, packed } => {
            pooled(to, move |session| files::opendir(&session.handles, path, prefetch, packed == Some(true)))
        }
        Request::ListFiles(list) => abortable(to, move |_, abort| files::list_files(&list, abort)),

        Request::Fstat { handle } => found(to, handles.reader(handle), |to, file| pooled(to, move |_| file.fstat())),
        Request::ScanLines(scan) => found(to, handles.reader(scan.handle), |to, file| {
            abortable(to, move |session, abort| file.scan_lines(&session.outbox, &scan, abort));
        }),
        Request::Pread { handle, length, offset } => found(to, handles.reader(handle), |to, file| {
            // Reads at the file position need their order. Large ones wait for room, on one thread for all.
            let lane = (offset.is_none() || length > SMALL_BYTES as u64).then(|| file.lane.clone());
            let job = job(to, move |session| file.pread(&session.outbox, length, offset));
            match lane {
                Some(lane) => lane.run(&session.pool, job),
                None => _ = session.pool.run(job),
            }
        }),
        Request::Readdir { handle, max } => found(to, handles.directory(handle), |to, directory| {
            directory.lane.clone().run(&session.pool, job(to, move |_| directory.readdir(max)));
        }),
        Request::WriteChunk { handle } => found(to, handles.writer(handle), |to, file| {
            let turn = file.next_turn();
            continue_writing(file, to, move |file| file.write_chunk(turn, frame.payload()));
        }),
        Request::SaveCommit { handle } => found(to, handles.take_writer(handle), |to, file| {
            let turn = file.next_turn();
            continue_writing(file, to, move |file| file.commit(turn));
        }),
        Request::Close { handle } => close(session, handle, to),

        Request::Watch(request) => watch::start(request, to),
        Request::Exec(exec) => programs::start_exec(exec, to),
        Request::Pty(pty) => programs::start_pty(pty, to),
        Request::Process(process) => programs::start_process(process, to),
        Request::PtyWrite { target } => {
            found(to, programs::find(session, target, Kind::Terminal), |to, control| control.write(frame, to));
        }
        Request::ProcessWrite { target } => {
            found(to, programs::find(session, target, Kind::Process), |to, control| control.write(frame, to));
        }
        Request::ProcessCloseStdin { target } => {
            to.finish(programs::find(session, target, Kind::Process).map(|control| control.close_input()));
        }
        Request::PtyResize { target, cols, rows } => to.finish(programs::resize(session, target, cols, rows)),
        Request::PtyForeground { target } => {
            to.finish(programs::find(session, target, Kind::Terminal).and_then(|control| control.foreground()));
        }
        Request::Credit { target, offset } => {
            if let Some(Live::Program(control)) = session.live(target) {
                control.grant(offset);
            }
            to.finish(Ok(Done {}));
        }

        Request::ListTerminals | Request::AttachTerminal { .. } | Request::ExposePort { .. } | Request::Unknown => {
            to.fail(invalid("invalid request: unknown `op`"));
        }
    }
}

/// The handle is free at once. Closing the file itself can block, and can be where a network disk reports that it is
/// full.
fn close(session: &DaemonSession, handle: Handle, to: Responder) {
    match session.handles.take(handle) {
        Some(resource) => pooled(to, move |_| Resource::close(resource)),
        None => to.finish(Ok(Done {})),
    }
}

fn found<T>(to: Responder, lookup: Outcome<T>, serve: impl FnOnce(Responder, T)) {
    match lookup {
        Ok(subject) => serve(to, subject),
        Err(error) => to.fail(error),
    }
}

fn job<R: Into<Reply>>(to: Responder, work: impl FnOnce(&DaemonSession) -> Outcome<R> + Send + 'static) -> Job {
    Box::new(move || {
        let outcome = work(to.session()).map(Into::<Reply>::into);
        to.finish(outcome);
    })
}

fn pooled<R: Into<Reply>>(to: Responder, work: impl FnOnce(&DaemonSession) -> Outcome<R> + Send + 'static) {
    to.session().pool.clone().run(job(to, work));
}

fn boxed<R: Into<Reply>>(work: impl FnOnce(&DaemonSession) -> Outcome<R> + Send + 'static) -> Work {
    Box::new(move |session| work(session).map(Into::into))
}

/// Runs a change in its turn. Without a footprint it has none to wait for.
fn change<R: Into<Reply>>(
    footprint: Option<Footprint>,
    to: Responder,
    work: impl FnOnce(&DaemonSession) -> Outcome<R> + Send + 'static,
) {
    match footprint {
        Some(footprint) => to.session().clone().order.submit(footprint, false, to, boxed(work)),
        None => pooled(to, work),
    }
}

/// Runs a chunk or a commit behind the earlier ones of its file.
fn continue_writing<R: Into<Reply>>(
    file: Arc<Writer>,
    to: Responder,
    work: impl FnOnce(Arc<Writer>) -> Outcome<R> + Send + 'static,
) {
    let session = to.session().clone();
    match file.footprint.clone().filter(|_| session.features.order) {
        None => file.lane.clone().run(&session.pool, job(to, move |_| work(file))),
        footprint => change(footprint, to, move |_| work(file)),
    }
}

fn abortable(to: Responder, work: impl FnOnce(&DaemonSession, &Abort) -> Outcome<Reply> + Send + 'static) {
    let abort = Arc::new(Abort::default());
    if let Some(to) = to.go_live(Live::Scan(abort.clone())) {
        pooled(to, move |session| work(session, &abort));
    }
}
