//! Starting, liveness, tokens, the grace and the ways to end.

use pi_env_protocol::feature;
use pi_env_protocol::reply::Hello;

use super::*;

#[test]
fn a_slow_login_is_not_silence_for_either_end() {
    let mut rig = Rig::starting(&full_pass(), Limits::default(), GRACE);
    rig.wait(120.0 * SECOND);
    assert_eq!(rig.count_controls(|control| matches!(control, RelayControl::Working {})), 61);
    rig.socket_carries = false;
    let mut rig = rig.started();
    rig.wait(40.0 * SECOND);
    assert!(rig.hangups.is_empty());
}

#[test]
fn a_socket_that_was_replaced_during_the_login_gets_the_answer() {
    let mut rig = Rig::starting(&full_pass(), Limits::default(), GRACE);
    rig.cut();
    rig.wait(5.0 * SECOND);
    rig.resume();
    let rig = rig.started();
    assert_eq!(rig.count_controls(|control| matches!(control, RelayControl::Opened(_))), 1);
}

#[test]
fn a_session_that_nobody_saw_open_does_not_get_the_whole_grace() {
    let mut rig = Rig::starting(&full_pass(), Limits::default(), GRACE);
    rig.cut();
    let mut rig = rig.started();
    rig.wait(31.0 * SECOND);
    assert_eq!(rig.end(), Some("lost"));
}

#[test]
fn an_idle_link_stays_up_and_the_daemon_is_pinged() {
    let mut rig = Rig::new();
    rig.wait(3600.0 * SECOND);
    assert_eq!((rig.end(), rig.hangups.len(), rig.daemon_pings), (None, 0, 720));
    assert!(rig.frames.is_empty(), "the daemon's pings stay on their hop");
}

#[test]
fn a_silent_socket_is_given_up_and_the_session_ends_with_the_grace() {
    let mut rig = Rig::new();
    rig.socket_carries = false;
    rig.wait(44.0 * SECOND);
    assert!(rig.hangups.is_empty());
    rig.wait(900.0 * SECOND);
    assert_eq!((rig.end(), &rig.hangups[..]), (None, &[None][..]));
    rig.wait(SECOND);
    assert_eq!(rig.end(), Some("lost"));
}

#[test]
fn without_a_grace_the_session_ends_with_its_socket() {
    let mut rig = Rig::starting(&full_pass(), Limits::default(), Duration::ZERO).started();
    rig.wait(60.0 * SECOND);
    assert_eq!(rig.end(), None);
    rig.cut();
    rig.wait(0.0);
    assert_eq!(rig.end(), Some("lost"));
}

#[test]
fn output_written_while_away_arrives_once() {
    let mut rig = Rig::new();
    rig.start_command(1);
    rig.daemon_prints(1, b"one ");
    rig.socket_carries = false;
    rig.daemon_prints(1, b"two ");
    assert!(rig.session.poll_outgoing(rig.now).is_some(), "a message that the network swallows");
    rig.cut();
    rig.daemon_prints(1, b"three");
    rig.wait(600.0 * SECOND);
    rig.resume();
    assert_eq!(rig.output(1), b"one two three");
    assert_eq!(rig.asked("exec").len(), 1);
}

#[test]
fn a_token_is_warned_of_once_and_then_costs_the_socket_but_not_the_session() {
    let mut rig = Rig::with_pass(&pass(&Grant::ALL, 600));
    let warnings = |rig: &Rig| rig.count_controls(|control| matches!(control, RelayControl::Expiring {}));
    rig.wait(539.0 * SECOND);
    assert_eq!(warnings(&rig), 0);
    rig.wait(SECOND);
    assert_eq!(warnings(&rig), 1);
    rig.session.handle_renewal(rig.now, Ok(pass(&Grant::ALL, 60)));
    rig.wait(60.0 * SECOND);
    assert_eq!((warnings(&rig), &rig.hangups[..], rig.end()), (1, &[Some("expired")][..], None));
    rig.resume();
}

#[test]
fn a_renewal_keeps_the_socket() {
    let mut rig = Rig::with_pass(&pass(&Grant::ALL, 10));
    rig.wait(5.0 * SECOND);
    assert_eq!(rig.session.handle_message(rig.now, br#"{"renew":{"token":"t"}}"#).as_deref(), Some("t"));
    rig.session.handle_renewal(rig.now, Ok(full_pass()));
    rig.wait(100.0 * SECOND);
    assert!(rig.hangups.is_empty());
}

#[test]
fn a_silent_daemon_ends_the_session() {
    let mut rig = Rig::new();
    rig.daemon_speaks = false;
    rig.wait(30.0 * SECOND);
    assert_eq!(rig.end(), None);
    rig.wait(5.0 * SECOND);
    assert_eq!(rig.end(), Some("host_disconnected"));
}

#[test]
fn the_last_words_of_a_daemon_wait_for_a_client_that_is_away() {
    let mut rig = Rig::new();
    rig.start_command(1);
    rig.cut();
    rig.daemon_answers(1, json!({"exitCode": 7}));
    rig.session.handle_daemon_ended(rig.now, Refusal::new("daemon_exited", ""));
    rig.wait(600.0 * SECOND);
    assert_eq!(rig.end(), None);
    rig.resume();
    assert_eq!((rig.reply(1), rig.end()), (Some(json!({"exitCode": 7})), Some("daemon_exited")));
}

#[test]
fn corrupt_output_of_the_daemon_ends_the_session() {
    let mut rig = Rig::new();
    rig.session.handle_daemon_output(rig.now, b"You have new mail.\n");
    assert_eq!(rig.end(), Some("daemon_failed"));
}

#[test]
fn a_drain_waits_for_commands_but_not_for_watches() {
    let mut rig = Rig::new();
    rig.request(1, json!({"op": "watch", "targets": []}));
    rig.start_command(2);
    rig.session.drain(rig.now, rig.now + 60.0 * SECOND);
    rig.wait(20.0 * SECOND);
    rig.daemon_answers(2, json!({"exitCode": 0}));
    rig.wait(0.5 * SECOND);
    assert_eq!(rig.end(), None, "the call's next request may be on its way");
    rig.wait(2.0 * SECOND);
    assert_eq!((rig.reply(2).is_some(), rig.end()), (true, Some("lost")));
}

#[test]
fn a_drain_keeps_a_result_for_a_client_that_is_away() {
    let mut rig = Rig::new();
    rig.start_command(1);
    rig.cut();
    rig.session.drain(rig.now, rig.now + 60.0 * SECOND);
    rig.daemon_answers(1, json!({"exitCode": 0}));
    rig.wait(20.0 * SECOND);
    rig.resume();
    assert_eq!((rig.reply(1).is_some(), rig.end()), (true, None), "the call may have more requests");
    assert_eq!(rig.count_controls(|control| matches!(control, RelayControl::Draining { within_ms: 40_000 })), 1);
    rig.wait(3.0 * SECOND);
    assert_eq!(rig.end(), Some("lost"));
}

#[test]
fn a_drain_waits_for_a_file_that_is_open() {
    let mut rig = Rig::new();
    rig.request(1, json!({"op": "open", "path": "/a"}));
    rig.daemon_answers(1, json!({"handle": 7}));
    rig.session.drain(rig.now, rig.now + 60.0 * SECOND);
    rig.wait(20.0 * SECOND);
    assert_eq!(rig.end(), None);
    rig.request(2, json!({"op": "close", "handle": 7}));
    rig.daemon_answers(2, json!({}));
    rig.wait(3.0 * SECOND);
    assert_eq!(rig.end(), Some("lost"));
}

#[test]
fn a_drain_does_not_wait_for_the_follower_of_a_job() {
    let mut rig = Rig::new();
    let hello = Hello { features: vec![feature::TOOLS.into()], ..Hello::default() };
    rig.session.switchboard.handle_hello(&serde_json::value::to_raw_value(&hello).unwrap());
    let job =
        |action| json!({"op": "process", "cwd": "/", "tool": {"name": "job", "args": {"name": "a", "action": action}}});
    rig.request(1, job("wait"));
    rig.request(2, job("stop"));
    rig.session.drain(rig.now, rig.now + 60.0 * SECOND);
    rig.wait(20.0 * SECOND);
    assert_eq!((rig.reply(1).is_some(), rig.end()), (false, None), "the stop is a call like any other");
    rig.daemon_answers(2, json!({"exitCode": 0}));
    rig.wait(3.0 * SECOND);
    assert_eq!(rig.end(), Some("lost"));
}
