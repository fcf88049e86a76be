//! The order of changes: those to one file land in the order of their calls, whichever of them were aborted.
//!
//! Each call that changes something has a [`Change`] here, from its start until the daemon has answered all that it
//! sent. Before a call sends its first change or starts a program, it waits for two kinds of others:
//!
//! - Earlier changes to the same paths, without any time limit. A daemon with the feature `order` keeps the order of
//!   arrival, so there it is enough that they are sent. On any other they must be answered.
//! - Abandoned changes and commands that could touch the same file in a way that the paths do not show. That wait ends
//!   when they prove stuck, as on a dead mount. A daemon with `order` sees through links, so there a file change
//!   waits on this ground only for a command or an append.

use pi_env_protocol::reply::{FileKind, Info};
use pi_env_protocol::request::Request;
use pi_env_protocol::{Footprint, Frame, RequestId, feature};

use crate::state::State;
use crate::table::Table;
use crate::{Call, CallId, Outcome, json};

/// An abandoned change that makes no progress in this many heartbeats is stuck, and must not stop all work.
const STUCK_AFTER_HEARTBEATS: u32 = 10;

/// The changes that are under way, by their calls.
#[derive(Default)]
pub struct Changes {
    by_call: Table<Change>,
    /// How many of them are abandoned.
    abandoned: usize,
    /// The heartbeat at which the last of those counts as stuck.
    all_stuck_at: u32,
}

#[derive(Default)]
struct Change {
    /// It has no paths for a command, which can touch anything.
    footprint: Footprint,
    unanswered: Vec<RequestId>,
    has_sent: bool,
    /// The call has more to send.
    is_sending: bool,
    /// An abort does not stop it once it has begun.
    must_finish: bool,
    has_ended: bool,
    /// Set once its caller has aborted or left: the heartbeat at which it counts as stuck.
    stuck_at: Option<u32>,
    target: Target,
}

/// What is known of the file that a change writes to.
#[derive(Clone, Copy, Default, PartialEq)]
enum Target {
    #[default]
    Unknown,
    /// This request asks, or has found an ordinary file.
    Asked(RequestId),
    /// A FIFO or a device. It has no content to keep in order, and a write to it may block for good.
    Stream,
}

impl Changes {
    pub fn awaits_heartbeat(&self, count: u32) -> bool {
        self.abandoned > 0 && count < self.all_stuck_at
    }
}

impl Call {
    /// Takes this call's place among the changes. [`Call::ready`] then waits for its turn.
    pub(crate) async fn announce_change(&self, footprint: Footprint) -> Outcome<()> {
        self.take_slot().await?;
        let change = Change { footprint, is_sending: true, ..Change::default() };
        self.state().session.changes.by_call.insert(self.id.0, change);
        Ok(())
    }

    /// From now on an abort does not stop this call's change.
    pub(crate) fn insist_on_change(&self) {
        if let Some(change) = self.state().session.changes.by_call.get(self.id.0) {
            change.must_finish = true;
        }
    }

    /// The last request that changes anything is on the stream.
    pub(crate) fn finish_sending(&self) {
        let state = &mut *self.state();
        if let Some(change) = state.session.changes.by_call.get(self.id.0) {
            change.is_sending = false;
            state.wake_held_back();
        }
    }
}

impl State {
    /// Whether `call` has to wait before it sends a change or starts a program. If so, it is woken later.
    pub fn holds_back(&mut self, call: CallId) -> bool {
        let Some(blocker) = self.find_blocker(call) else { return false };
        self.held_back.push(call);
        self.ask_for_target(blocker);
        true
    }

    /// Records a request that changes something for `call`.
    pub fn note_change_sent(&mut self, call: CallId, id: RequestId) {
        let changes = &mut self.session.changes.by_call;
        if changes.get(call.0).is_none() {
            changes.insert(call.0, Change::default());
        }
        if let Some(change) = changes.get(call.0) {
            change.has_sent = true;
            change.unanswered.push(id);
        }
        self.tie_to_change(id, call);
    }

    /// Takes the reply to a request that was sent for the change of `call`.
    pub fn note_change_answered(&mut self, call: CallId, reply: &Frame) {
        let Some(change) = self.session.changes.by_call.get(call.0) else { return };
        change.unanswered.retain(|id| *id != reply.id());
        if change.target == Target::Asked(reply.id())
            && json::read::<Info>(reply.json()).is_some_and(|info| info.kind == FileKind::Other)
        {
            change.target = Target::Stream;
            self.wake_held_back();
        }
        self.review_change(call, false);
    }

    /// The caller has aborted, or the call has ended. Withdraws what the daemon has not begun.
    pub fn abandon_change(&mut self, call: CallId, has_ended: bool) {
        let can_withdraw = self.daemon_keeps_order();
        let Some(change) = self.session.changes.by_call.get(call.0) else { return };
        change.has_ended = has_ended;
        if has_ended || !change.must_finish {
            change.is_sending = false;
            if can_withdraw && change.stuck_at.is_none() && !change.footprint.paths.is_empty() {
                change.unanswered.iter().for_each(|id| self.link.write(Frame::withdraw(*id)));
            }
        }
        self.review_change(call, true);
        self.wake_held_back();
    }

    pub fn wake_held_back(&mut self) {
        self.runnable.extend(self.held_back.drain(..));
    }

    /// Forgets a change that is over. For one that is abandoned, this starts the count of heartbeats afresh.
    fn review_change(&mut self, call: CallId, abandons: bool) {
        let Changes { by_call, abandoned, all_stuck_at } = &mut self.session.changes;
        let Some(change) = by_call.get(call.0) else { return };
        let was_abandoned = change.stuck_at.is_some();
        if change.has_ended && change.unanswered.is_empty() {
            *abandoned -= usize::from(was_abandoned);
            by_call.remove(call.0);
            self.wake_held_back();
        } else if abandons || was_abandoned {
            *abandoned += usize::from(!was_abandoned);
            *all_stuck_at = self.session.heartbeat.count + STUCK_AFTER_HEARTBEATS;
            change.stuck_at = Some(*all_stuck_at);
        }
    }

    fn find_blocker(&self, call: CallId) -> Option<CallId> {
        let (changes, keeps_order) = (&self.session.changes, self.daemon_keeps_order());
        let own = changes.by_call.peek(call.0);
        if own.map_or(changes.abandoned == 0, |own| own.has_sent) {
            return None;
        }
        let blocks = |id: u32, other: &Change| {
            let is_file_pair = own.is_some() && !other.footprint.paths.is_empty();
            // An append goes on after its abort and is not withdrawn, so the daemon would let a link's change pass it.
            let finishes_despite_abort = other.must_finish && other.stuck_at.is_some();
            let is_left_to_daemon = keeps_order && is_file_pair && !other.is_sending && !finishes_despite_abort;
            if other.target == Target::Stream || is_left_to_daemon {
                return false;
            }
            let may_still_land = other.has_sent && other.stuck_at.is_some_and(|at| self.session.heartbeat.count < at);
            may_still_land || (id < call.0 && own.is_some_and(|own| own.footprint.overlaps(&other.footprint)))
        };
        changes.by_call.iter().find(|(id, other)| blocks(*id, other)).map(|(id, _)| CallId(id))
    }

    /// Finds out whether the change of `call`, which holds up another, is a write to a FIFO or a device.
    fn ask_for_target(&mut self, call: CallId) {
        let Some(Change { footprint, has_sent: true, target: Target::Unknown, .. }) =
            self.session.changes.by_call.peek(call.0)
        else {
            return;
        };
        let Some(path) = footprint.paths.first().filter(|_| !footprint.moves_names).cloned() else { return };
        if let Some(id) = self.tell(&Request::Lstat { path })
            && let Some(change) = self.session.changes.by_call.get(call.0)
        {
            change.target = Target::Asked(id);
            self.tie_to_change(id, call);
        }
    }

    fn tie_to_change(&mut self, id: RequestId, call: CallId) {
        if let Some(pending) = self.session.requests.pending.get(id.0) {
            pending.change = Some(call);
        }
    }

    fn daemon_keeps_order(&self) -> bool {
        self.remote.as_ref().is_some_and(|remote| remote.hello.has(feature::ORDER))
    }
}
