//! Ending the POSIX sessions that programs lead: at once, or after their terminal was hung up.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use libc::pid_t;

use crate::sys::{Ending, flavour};

/// A process can fork while its session is being killed, so that is repeated.
const KILL_PASSES: usize = 8;
/// How long programs have after a hang-up to save their state and exit.
const HANG_UP_GRACE: Duration = Duration::from_secs(3);
const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// Sessions by their leaders.
pub(super) type Sessions = BTreeMap<pid_t, Ending>;

pub(super) fn kill_group(leader: pid_t) {
    if !send(-leader, libc::SIGKILL) {
        send(leader, libc::SIGKILL);
    }
}

/// A shell with job control puts each job in a group of its own, so killing the leader's group is not enough.
pub(super) fn kill_sessions(leaders: &BTreeSet<pid_t>) {
    leaders.iter().copied().for_each(kill_group);
    let mut killed = leaders.clone();
    for _ in 0..KILL_PASSES * usize::from(!leaders.is_empty()) {
        let known = killed.len();
        for (pid, _) in members(|leader| leaders.contains(&leader)) {
            if killed.insert(pid) {
                send(pid, libc::SIGKILL);
            }
        }
        if killed.len() == known {
            break;
        }
    }
}

/// Kills the sessions that get no hang-up, and gives the others.
pub(super) fn kill_unless_hung_up(sessions: &Sessions) -> Sessions {
    let (killed, others): (Sessions, Sessions) = sessions.iter().partition(|(_, ending)| **ending == Ending::Kill);
    kill_sessions(&killed.into_keys().collect());
    others
}

/// Waits for sessions whose terminals were closed to end, and after the grace kills what is not meant to stay.
///
/// The system has sent SIGHUP to each leader. A shell passes that on to its jobs, except those that were disowned.
pub(super) fn await_hang_up(mut sessions: Sessions) {
    let (deadline, mut pause) = (Instant::now() + HANG_UP_GRACE, FIRST_PAUSE);
    let mut signalled = BTreeSet::new();
    loop {
        let alive = members(|leader| sessions.contains_key(&leader)).filter(|(pid, _)| !flavour::is_zombie(*pid));
        let alive: BTreeMap<pid_t, pid_t> = alive.collect();
        sessions.retain(|leader, ending| match ending {
            Ending::LeaveBackground => alive.contains_key(leader),
            _ => alive.values().any(|session| session == leader),
        });
        if sessions.is_empty() || Instant::now() >= deadline {
            break;
        }
        // What outlives the leader is going to be killed, so it gets a hang-up first too, once.
        let leaderless: BTreeSet<_> = sessions.keys().filter(|leader| !alive.contains_key(leader)).copied().collect();
        for (pid, _) in alive.iter().filter(|(_, leader)| leaderless.contains(leader) && !signalled.contains(*leader)) {
            send(*pid, libc::SIGHUP);
            send(*pid, libc::SIGCONT);
        }
        signalled.extend(leaderless);
        std::thread::sleep(pause);
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
    for (leader, ending) in sessions {
        match ending {
            Ending::LeaveBackground => _ = send(leader, libc::SIGKILL),
            _ => kill_sessions(&BTreeSet::from([leader])),
        }
    }
}

/// The processes of the wanted sessions, each with its session's leader.
fn members(is_wanted: impl Fn(pid_t) -> bool) -> impl Iterator<Item = (pid_t, pid_t)> {
    // SAFETY: `getsid` takes no pointer.
    let processes = flavour::all_processes().into_iter().map(|pid| (pid, unsafe { libc::getsid(pid) }));
    processes.filter(move |(_, leader)| is_wanted(*leader))
}

fn send(pid: pid_t, signal: libc::c_int) -> bool {
    // SAFETY: `kill` takes no pointers, and the id is in a session that we started.
    unsafe { libc::kill(pid, signal) == 0 }
}
