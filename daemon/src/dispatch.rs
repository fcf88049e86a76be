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
use crate::outbox::{MAX_CONTROL_BYTES, Queue};
use crate::pool::{Job, survive};
use crate::programs::{self, Control, Kind};
use crate::reply::Reply;
use crate::responder::Responder;
use crate::running::Abort;
use crate::session::DaemonSession;
use crate::threads::lock;
use crate::watch;

pub fn handle_frame(session: &'static DaemonSession, frame: Frame) {
    survive(|| match frame.kind() {
        Some(FrameType::Request) => {
            let mut responder = Responder::new(&session.outbox, &session.running, frame.id());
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
        Some(FrameType::Cancel) => match session.running.get(frame.id()) {
            Some(request) => request.cancel(frame.is_kill()),
            None if frame.is_withdrawal() => session.order.withdraw(frame.id()),
            None => {}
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
    if let Request::Pty(pty) = &mut request
        && !features.hang_up
    {
        pty.hang_up = false;
        pty.leave_background = false;
    }
    request
}

fn handle_request(session: &'static DaemonSession, request: Request, frame: Frame, to: Responder) {
    let DaemonSession { handles, outbox, running, .. } = session;
    let footprint = Footprint::of(&request).filter(|_| session.features.order);
    match request {
        Request::Hello { .. } => to.finish(Ok(hello(session.features))),
        Request::Pace { mode } => {
            if mode == PaceMode::Off {
                lock(&session.parts).clear();
            }
            outbox.set_pace(mode);
            to.finish(Ok(Done {}));
        }

        Request::Lstat { path } => pooled(session, to, move || files::lstat(&path)),
        Request::Realpath { path } => pooled(session, to, move || files::realpath(&path)),
        Request::Truncate { path, size } => change(session, footprint, to, move || files::truncate(&path, size)),
        Request::Fsync { path } => change(session, footprint, to, move || files::fsync(&path)),
        Request::Rename { path, to: new_path } => {
            change(session, footprint, to, move || files::rename(&path, &new_path))
        }
        Request::Mkdir { path, recursive } => change(session, footprint, to, move || files::mkdir(&path, recursive)),
        Request::Rm { path, recursive, force } => {
            change(session, footprint, to, move || files::rm(&path, recursive, force))
        }
        Request::Mkdtemp { path } => pooled(session, to, move || files::mkdtemp(&path)),
        Request::Write(write) => {
            let work = move || files::write(handles, &write, frame.payload());
            match footprint {
                Some(footprint) => session.order.submit(footprint, true, to, boxed(work)),
                None => pooled(session, to, work),
            }
        }
        Request::Save(save) => change(session, footprint, to, move || files::save(handles, save, frame.payload())),
        Request::Open(open) => pooled(session, to, move || files::open(handles, outbox, &open)),
        Request::Opendir { path, prefetch, packed } => {
            pooled(session, to, move || files::opendir(handles, path, prefetch, packed == Some(true)))
        }
        Request::ListFiles(list) => abortable(session, to, move |abort| files::list_files(&list, abort)),

        Request::Fstat { handle } => {
            found(to, handles.reader(handle), |to, file| pooled(session, to, move || file.fstat()))
        }
        Request::ScanLines(scan) => found(to, handles.reader(scan.handle), |to, file| {
            abortable(session, to, move |abort| file.scan_lines(outbox, &scan, abort));
        }),
        Request::Pread { handle, length, offset } => found(to, handles.reader(handle), |to, file| {
            // Reads at the file position need their order. Large ones wait for room, on one thread for all.
            let lane = (offset.is_none() || length > MAX_CONTROL_BYTES as u64).then(|| file.lane.clone());
            let job = job(to, move || file.pread(outbox, length, offset));
            match lane {
                Some(lane) => lane.run(&session.pool, job),
                None => _ = session.pool.run(job),
            }
        }),
        Request::Readdir { handle, max } => found(to, handles.directory(handle), |to, directory| {
            directory.lane.clone().run(&session.pool, job(to, move || directory.readdir(max)));
        }),
        Request::WriteChunk { handle } => found(to, handles.writer(handle), |to, file| {
            let turn = file.next_turn();
            continue_writing(session, file, to, move |file| file.write_chunk(turn, frame.payload()));
        }),
        Request::SaveCommit { handle } => found(to, handles.take_writer(handle), |to, file| {
            let turn = file.next_turn();
            continue_writing(session, file, to, move |file| file.commit(turn));
        }),
        Request::Close { handle } => close(session, handle, to),

        Request::Watch(request) => watch::start(request, to),
        Request::Exec(exec) => programs::start_exec(exec, to),
        Request::Pty(pty) => programs::start_pty(pty, to),
        Request::Process(process) => programs::start_process(process, to),
        Request::PtyWrite { target } => {
            found(to, programs::find(running, target, Kind::Terminal), |to, control| control.write(frame, to));
        }
        Request::ProcessWrite { target } => {
            found(to, programs::find(running, target, Kind::Process), |to, control| control.write(frame, to));
        }
        Request::ProcessCloseStdin { target } => {
            to.finish(programs::find(running, target, Kind::Process).map(|control| control.close_input()));
        }
        Request::PtyResize { target, cols, rows } => to.finish(programs::resize(running, target, cols, rows)),
        Request::PtyForeground { target } => {
            to.finish(programs::find(running, target, Kind::Terminal).and_then(|control| control.foreground()));
        }
        Request::Credit { target, offset } => {
            if let Some(control) = running.get_as::<Control>(target) {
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
        Some(resource) => pooled(session, to, move || Resource::close(resource)),
        None => to.finish(Ok(Done {})),
    }
}

/// Serves the request if what it names was found, and otherwise answers it with the error.
fn found<T>(to: Responder, lookup: Outcome<T>, serve: impl FnOnce(Responder, T)) {
    match lookup {
        Ok(subject) => serve(to, subject),
        Err(error) => to.fail(error),
    }
}

/// A job for the pool that does the work and answers the request.
fn job<R: Into<Reply>>(to: Responder, work: impl FnOnce() -> Outcome<R> + Send + 'static) -> Job {
    Box::new(move || to.finish(work().map(Into::<Reply>::into)))
}

/// Runs the work on the pool, in no particular order.
fn pooled<R: Into<Reply>>(session: &DaemonSession, to: Responder, work: impl FnOnce() -> Outcome<R> + Send + 'static) {
    session.pool.run(job(to, work));
}

fn boxed<R: Into<Reply>>(work: impl FnOnce() -> Outcome<R> + Send + 'static) -> Work {
    Box::new(move || work().map(Into::into))
}

/// Runs a change in its turn. Without a footprint it has none to wait for.
fn change<R: Into<Reply>>(
    session: &'static DaemonSession,
    footprint: Option<Footprint>,
    to: Responder,
    work: impl FnOnce() -> Outcome<R> + Send + 'static,
) {
    match footprint {
        Some(footprint) => session.order.submit(footprint, false, to, boxed(work)),
        None => pooled(session, to, work),
    }
}

/// Runs a chunk or a commit behind the earlier ones of its file.
fn continue_writing<R: Into<Reply>>(
    session: &'static DaemonSession,
    file: Arc<Writer>,
    to: Responder,
    work: impl FnOnce(Arc<Writer>) -> Outcome<R> + Send + 'static,
) {
    match file.footprint.clone().filter(|_| session.features.order) {
        None => file.lane.clone().run(&session.pool, job(to, move || work(file))),
        footprint => change(session, footprint, to, move || work(file)),
    }
}

/// Runs a long read on the pool, where a cancel can reach it.
fn abortable(session: &DaemonSession, to: Responder, work: impl FnOnce(&Abort) -> Outcome<Reply> + Send + 'static) {
    let abort = Arc::new(Abort::default());
    if let Some(to) = to.list_as_running(abort.clone(), Queue::Control) {
        pooled(session, to, move || work(&abort));
    }
}
