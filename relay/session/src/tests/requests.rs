//! Which frames reach the daemon.

use super::*;

#[test]
fn what_the_grants_do_not_cover_is_answered_by_the_relay() {
    let mut rig = Rig::with_pass(&pass(&[Grant::Read], 600));
    rig.request(1, json!({"op": "rm", "path": "/x"}));
    rig.request(2, json!({"op": "forwardSet"}));
    rig.request(3, json!({"op": "lstat", "path": "/x"}));
    assert_eq!(rig.reply(1).unwrap()["code"], "EACCES");
    assert_eq!(rig.reply(2).unwrap()["code"], "EACCES");
    assert_eq!(rig.at_daemon, [frame(FrameType::Request, 3, json!({"op": "lstat", "path": "/x"}), b"")]);
}

#[test]
fn a_frame_that_two_readers_could_take_differently_is_not_forwarded() {
    let mut rig = Rig::with_pass(&pass(&[Grant::Read], 600));
    let texts = [
        r#"{"op":"lstat","path":"/x","op":"rm"}"#,
        r#"{"op":"lstat","path":"/x","\u006fp":"rm"}"#,
        r#"{"op":"lstat","path":"/x"}{"op":"rm","path":"/x"}"#,
        r#"["lstat","/x"]"#,
        r#"{"op":1,"path":"/x"}"#,
        "",
    ];
    for (id, text) in (1..).zip(texts) {
        rig.send(Frame::from_parts(FrameType::Request, RequestId(id), text.as_bytes(), b"").unwrap());
        assert_eq!(rig.reply(id).map(|reply| reply["code"].clone()), Some(json!("EINVAL")), "{text}");
    }
    rig.send(frame(FrameType::Event, 9, json!({"op": "rm", "path": "/x"}), b""));
    assert!(rig.at_daemon.is_empty());
}

#[test]
fn grants_narrow_and_never_widen() {
    let mut rig = Rig::with_pass(&pass(&[Grant::Read, Grant::Write], 600));
    rig.resume();
    rig.start_command(1);
    rig.session.handle_renewal(rig.now, Ok(pass(&[Grant::Read], 600)));
    rig.resume();
    rig.request(2, json!({"op": "rm", "path": "/x"}));
    assert!(rig.at_daemon.is_empty());
    assert_eq!(rig.resume_with(&pass(&[Grant::Exec], 600)).unwrap_err().code, "forbidden");
}

#[test]
fn an_id_that_is_live_or_the_relays_ends_the_session() {
    for id in [1, 0x8000_0000] {
        let mut rig = Rig::new();
        rig.start_command(1);
        rig.start_command(id);
        assert_eq!((rig.end(), rig.asked("exec").len()), (Some("protocol_error"), 1));
    }
}

#[test]
fn a_corrupt_frame_ends_the_session() {
    let mut rig = Rig::new();
    rig.stream.write(vec![0xff; 16]);
    rig.settle();
    assert_eq!(rig.end(), Some("protocol_error"));
}

#[test]
fn nothing_runs_before_opened() {
    let mut rig = Rig::starting(&full_pass(), Limits::default(), GRACE);
    rig.stream.attach(0).unwrap();
    rig.start_command(1);
    assert_eq!((rig.end(), rig.at_daemon.len()), (Some("protocol_error"), 0));
}

#[test]
fn a_control_message_of_a_later_release_is_ignored() {
    let mut rig = Rig::new();
    rig.session.handle_message(rig.now, br#"{"novelty":{}}"#);
    assert_eq!(rig.end(), None);
}

#[test]
fn live_requests_are_limited_but_a_program_can_still_be_given_credit() {
    let mut rig = Rig::with_limits(Limits { requests_per_session: 2, ..Limits::default() });
    (1..=3).for_each(|id| rig.start_command(id));
    assert_eq!(rig.reply(3).unwrap()["code"], "EAGAIN");
    rig.request(4, json!({"op": "credit", "target": 1, "offset": 5000}));
    assert_eq!(rig.credit(1), 5000);
    rig.daemon_answers(4, json!({}));
    rig.daemon_answers(1, json!({"exitCode": 0}));
    rig.start_command(5);
    assert_eq!(rig.asked("exec").len(), 3);
}

#[test]
fn json_with_too_many_values_is_refused_unread() {
    let mut rig = Rig::new();
    rig.request(1, json!({"op": "lstat", "path": "/", "junk": vec![0; 600_000]}));
    assert_eq!((rig.reply(1).unwrap()["code"].as_str(), rig.at_daemon.len()), (Some("EINVAL"), 0));
}
