//! The queue for file calls that hold a descriptor on the host, of which many hosts give the daemon only 1,024.
//!
//! A call takes a slot before it opens anything, in the order of the calls, and keeps it until it ends.

use pi_env_protocol::code;

use crate::requests::Role;
use crate::state::State;
use crate::table::Table;
use crate::{Call, CallId, Failure, Outcome};

/// Half of the usual limit, which leaves the other half to readers and programs.
const MAX_SLOTS: usize = 512;
/// If no slot is freed in this many heartbeats, their holders are stuck, as on a FIFO, and stop counting.
const STUCK_AFTER_HEARTBEATS: u32 = 2;
const MAX_RETRIES: u32 = 8;

/// The calls that have a slot, and those that wait for one.
#[derive(Default)]
pub struct Slots {
    holders: Table<()>,
    queue: Table<()>,
    /// A lower limit that the host has shown. It holds until no call has a slot or wants one.
    learnt_limit: Option<usize>,
    /// Some call has opened its file since the slots were last unused, so a descriptor will come free.
    has_opened: bool,
    heartbeats_without_progress: u32,
}

impl Slots {
    pub fn has_queue(&self) -> bool {
        self.queue.len() > 0
    }

    pub fn waiting(&self) -> impl Iterator<Item = CallId> {
        self.queue.iter().map(|(id, ())| CallId(id))
    }
}

impl Call {
    /// Waits for a slot. A call that has one already keeps it.
    pub(crate) async fn take_slot(&self) -> Outcome<()> {
        self.check_abort()?;
        self.ready(Role::Read).await?;
        self.wait(|state| {
            if state.generation != self.generation.get() {
                return Some(Err(state.ending.clone()));
            }
            let slots = &mut state.session.slots;
            if slots.holders.get(self.id.0).is_none() && slots.queue.get(self.id.0).is_none() {
                slots.queue.insert(self.id.0, ());
                state.grant_slots();
            }
            state.session.slots.holders.get(self.id.0).map(|()| Ok(()))
        })
        .await
    }

    /// Takes the outcome of opening a file or a folder, and says whether to queue for a slot and try again. That is so
    /// if the host has run out of descriptors, and other calls of ours are about to free some.
    pub(crate) fn should_reopen(&self, failure: Option<&Failure>, retries: &mut u32) -> bool {
        let slots = &mut self.state().session.slots;
        let Some(failure) = failure else {
            slots.has_opened = true;
            return false;
        };
        *retries += 1;
        if failure.code != code::EMFILE || !slots.has_opened || *retries > MAX_RETRIES {
            return false;
        }
        slots.holders.remove(self.id.0);
        slots.learnt_limit = Some(slots.holders.len().max(1));
        true
    }
}

impl State {
    /// Frees what a call that has ended held or waited for.
    pub fn free_slot(&mut self, call: CallId) {
        let slots = &mut self.session.slots;
        slots.queue.remove(call.0);
        if slots.holders.remove(call.0).is_some() {
            slots.heartbeats_without_progress = 0;
            self.grant_slots();
        }
        if self.session.slots.holders.len() == 0 {
            self.session.slots = Slots { queue: std::mem::take(&mut self.session.slots.queue), ..Slots::default() };
        }
    }

    /// Called at each heartbeat.
    pub fn discount_stuck_slots(&mut self) {
        let slots = &mut self.session.slots;
        slots.heartbeats_without_progress += 1;
        if slots.has_queue() && slots.heartbeats_without_progress >= STUCK_AFTER_HEARTBEATS {
            (slots.holders, slots.heartbeats_without_progress) = (Table::default(), 0);
            self.grant_slots();
        }
    }

    fn grant_slots(&mut self) {
        let slots = &mut self.session.slots;
        while slots.holders.len() < slots.learnt_limit.unwrap_or(MAX_SLOTS) {
            let Some(call) = slots.waiting().next() else { break };
            slots.queue.remove(call.0);
            slots.holders.insert(call.0, ());
            self.runnable.push_back(call);
        }
    }
}
