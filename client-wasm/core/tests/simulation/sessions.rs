//! Liveness, the grace, refusals, and aborts around an outage.

use pi_env_client::{Signal, Status};

use crate::content::noise;
use crate::daemon::{ALL_FEATURES, STOCK_FEATURES};
use crate::relay::GRACE_MS;
use crate::world::World;

#[test]
fn a_silent_socket_is_replaced_within_ten_seconds_of_a_call() {
    for idle in [0.0, 1_500.0, 9_000.0, 11_000.0] {
        let mut world = World::connected(300.0, 1.0);
        world.silence(0.0);
        world.pass(idle);
        let (began, job) = (world.now, world.stat());
        world.finish(job).unwrap();
        assert!(world.now - began < 10_000.0, "after {idle} ms idle it took {} ms", world.now - began);
        assert_eq!(world.states, [Status::Connecting, Status::Connected, Status::Reconnecting, Status::Connected]);
    }
}

#[test]
fn a_slow_link_that_moves_bytes_is_never_given_up() {
    let mut world = World::connected(1_000.0, 0.03);
    let content = noise(1, 1 << 20);
    let job = world.write("/file", content.clone());
    world.finish(job).unwrap();
    let job = world.read("/file");
    assert!(world.finish(job).unwrap() == content);
    assert_eq!(world.sockets.len(), 1);
}

#[test]
fn timers_that_tick_once_a_minute_lose_no_socket() {
    let mut world = World::connected(50.0, 1.0);
    world.timer_tick = 60_000.0;
    world.pass(600_000.0);
    let job = world.write("/file", noise(1, 16 << 20));
    world.finish(job).unwrap();
    assert_eq!(world.sockets.len(), 1);
}

#[test]
fn coming_back_online_checks_the_socket_at_once() {
    let mut world = World::connected(50.0, 1.0);
    world.silence(0.0);
    world.client.handle_wake(world.now);
    world.pass(3_000.0);
    assert_eq!(world.client.stats().reconnects, 1);
}

#[test]
fn a_call_waits_through_the_grace_and_then_fails_as_lost() {
    let mut world = World::connected(50.0, 1.0);
    let ticket = world.client.ticket();
    world.silence(GRACE_MS + 30_000.0);
    let job = world.stat();
    let failure = world.finish(job).unwrap_err();
    assert!(failure.lost && failure.code == "unknown");
    assert!((GRACE_MS..GRACE_MS + 10_000.0).contains(&world.now));
    world.pass(30_000.0);
    let job = world.stat();
    world.finish(job).unwrap();
    assert_ne!(world.client.ticket(), ticket);
}

#[test]
fn busy_is_retried_and_expired_asks_for_a_token_once_more() {
    for (refusals, code) in [
        (vec!["busy", "draining", "busy"], None),
        (vec!["expired"], None),
        (vec!["expired", "expired"], Some("expired")),
        (vec!["unauthorized"], Some("unauthorized")),
        (vec!["busy"; 100], Some("busy")),
    ] {
        let mut world = World::new(0, 50.0, 1.0);
        world.relay.refusals = refusals;
        let job = world.stat();
        assert_eq!(world.finish(job).err().map(|failure| failure.code.clone()).as_deref(), code);
        assert!(world.now < 20_000.0);
    }
}

#[test]
fn a_write_aborted_during_an_outage_is_never_sent() {
    let mut world = World::connected(50.0, 1.0);
    world.silence(60_000.0);
    world.pass(20_000.0);
    let job = world.write("/file", b"never".to_vec());
    world.client.signal(world.now, job.id, Signal::Abort);
    world.settle();
    assert!(job.is_done());
    assert_eq!(world.finish(job).unwrap_err().code, "aborted");
    world.pass(120_000.0);
    assert_eq!((world.client.stats().reconnects, world.daemon.count("write")), (1, 0));
}

#[test]
fn a_later_write_waits_for_the_reply_to_an_aborted_one() {
    let mut world = World::connected(50.0, 1.0);
    world.daemon.stuck = Some(("/first".into(), Vec::new()));
    world.silence(60_000.0);
    let first = world.write("/first", b"old".to_vec());
    world.client.signal(world.now, first.id, Signal::Abort);
    assert_eq!(world.finish(first).unwrap_err().code, "aborted");
    let second = world.write("/second", b"new".to_vec());
    while world.daemon.count("write") == 0 {
        world.pass(100.0);
    }
    world.pass(5_000.0);
    assert_eq!(world.daemon.count("write"), 1);
    world.daemon.unstick();
    world.pass(200.0);
    assert!(second.is_done());
}

#[test]
fn a_write_that_never_ends_does_not_stop_later_ones_for_good() {
    let mut world = World::connected(50.0, 1.0);
    world.daemon.stuck = Some(("/fifo".into(), Vec::new()));
    let first = world.write("/fifo", b"old".to_vec());
    world.client.signal(world.now, first.id, Signal::Abort);
    world.finish(first).unwrap_err();
    let second = world.write("/file", b"new".to_vec());
    world.finish(second).unwrap();
    assert!(world.now < 15_000.0);
}

#[test]
fn reads_stuck_on_a_dead_mount_do_not_hold_up_other_transfers() {
    for features in [ALL_FEATURES, STOCK_FEATURES] {
        let mut world = World::new(0, 50.0, 10.0).connect(features);
        world.daemon.files.extend([("/dead".into(), noise(1, 4 << 20)), ("/live".into(), noise(2, 2 << 20))]);
        world.daemon.stuck = Some(("/dead".into(), Vec::new()));
        let dead = world.read("/dead");
        world.pass(2_000.0);
        let live = world.read("/live");
        world.finish(live).unwrap();
        assert!(!dead.is_done() && world.now < 10_000.0, "{} ms", world.now);
    }
}

#[test]
fn a_write_in_pieces_fails_if_its_close_does() {
    for (features, last_op) in [(ALL_FEATURES, "saveCommit"), (STOCK_FEATURES, "close")] {
        let mut world = World::new(0, 50.0, 100.0).connect(features);
        world.daemon.fails_to_close = true;
        let job = world.write("/file", noise(1, 2 << 20));
        assert_eq!(world.finish(job).unwrap_err().code, "ENOSPC");
        assert_eq!(world.daemon.count(last_op), 1);
    }
}
