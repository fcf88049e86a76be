//! Resumes, reloads and kept terminals.

use super::*;

#[test]
fn a_late_dial_and_a_stranger_leave_the_socket_alone() {
    let mut rig = Rig::new();
    rig.resume();
    let mut knock = |open: Open| rig.session.handle_open(0.0, &open, &full_pass()).map_err(|refusal| refusal.code);
    assert_eq!(knock(open("first", 2, OpenMode::New, 0)), Ok(Arrival::Late));
    assert_eq!(knock(open("first", 3, OpenMode::Resume, 99)), Err("protocol_error"));
    assert_eq!(knock(open("other", 1, OpenMode::New, 0)), Err("evicted"));
    assert_eq!(knock(open("other", 1, OpenMode::Resume, 0)), Err("evicted"));
    assert_eq!(knock(open("other", 1, OpenMode::Ticket, 5)), Err("protocol_error"));
    rig.start_command(1);
    rig.daemon_prints(1, b"still here");
    assert_eq!(rig.output(1), b"still here");
}

#[test]
fn a_former_owner_cannot_take_the_session_back() {
    let mut rig = Rig::new();
    rig.reload("second");
    let refused = rig.session.handle_open(0.0, &open("first", 9, OpenMode::Ticket, 0), &full_pass());
    assert_eq!(refused.unwrap_err().code, "evicted");
}

#[test]
fn a_reload_cancels_requests_and_closes_handles_also_those_still_to_come() {
    let mut rig = Rig::new();
    for id in 1..=3 {
        rig.request(id, json!({"op": "open", "path": "/x"}));
    }
    rig.daemon_answers(1, json!({"handle": 11}));
    rig.daemon_answers(2, json!({"handle": 12}));
    rig.request(4, json!({"op": "close", "handle": 12}));
    rig.daemon_answers(4, json!({}));
    rig.start_terminal(5, None);
    rig.start_terminal(6, Some("kept"));
    // Half a frame of the old page must not run into the new page's first.
    rig.stream.write(vec![0, 0, 0, 99, 1]);
    rig.settle();

    rig.reload("second");
    rig.daemon_answers(3, json!({"handle": 13}));
    rig.daemon_prints(5, b"late");
    let cancelled = rig.at_daemon.iter().filter(|frame| frame.kind() == Some(FrameType::Cancel));
    assert_eq!(cancelled.map(|frame| frame.id().0).collect::<Vec<_>>(), [3, 5]);
    assert_eq!(rig.asked("close").iter().map(|json| &json["handle"]).collect::<Vec<_>>(), [11, 13]);
    assert!(rig.frames.is_empty());
    assert!(matches!(&rig.controls[..], [RelayControl::Opened(opened)] if opened.first_request_id == 7));
    rig.start_command(7);
    assert_eq!(rig.asked("exec").len(), 1);
}

#[test]
fn a_kept_terminal_runs_on_unheard_and_is_replayed() {
    let mut rig = Rig::new();
    rig.start_terminal(1, Some("shell"));
    rig.daemon_prints(1, b"before ");
    rig.reload("second");
    assert!(rig.credit(1) > 1000);
    rig.daemon_prints(1, b"between ");
    rig.request(2, json!({"op": "listTerminals"}));
    assert_eq!(rig.reply(2), Some(json!({"terminals": [{"name": "shell", "target": 1, "pid": 101}]})));
    assert_eq!(rig.output(1), b"");

    rig.request(3, json!({"op": "attachTerminal", "target": 1}));
    rig.daemon_prints(1, b"after");
    let seen: Vec<_> = rig.frames[1..].iter().map(|frame| (json_of(frame), frame.payload())).collect();
    let expected: [(Value, &[u8]); 3] = [
        (json!({"kind": "output", "replay": true}), b"before between "),
        (json!({"offset": 15}), b""),
        (json!({"kind": "output"}), b"after"),
    ];
    assert_eq!(seen, expected);
}

#[test]
fn a_long_replay_is_bounded_and_starts_at_a_line() {
    let mut rig = Rig::with_limits(Limits { replay_per_terminal: 1024, ..Limits::default() });
    rig.start_terminal(1, Some("shell"));
    rig.reload("second");
    let lines: Vec<_> = (0..20_000).map(|number| format!("€ {number}\n")).collect();
    let mut printed = 0;
    for text in lines.chunks(500).map(<[_]>::concat) {
        printed += text.len() as u64;
        assert!(rig.credit(1) >= printed);
        rig.daemon_prints(1, text.as_bytes());
    }
    rig.request(2, json!({"op": "attachTerminal", "target": 1}));
    assert_eq!(rig.output(1), lines[20_000 - 102..].concat().as_bytes());
    assert_eq!(rig.reply(2), Some(json!({"offset": printed})));
}

#[test]
fn a_name_is_taken_until_its_terminal_ends_or_is_closed() {
    let mut rig = Rig::with_limits(Limits { kept_terminals: 2, ..Limits::default() });
    for (id, name) in (1..).zip(["a", "a", "b", "c", &"n".repeat(257)]) {
        rig.start_terminal(id, Some(name));
    }
    assert_eq!([2, 4, 5].map(|id| rig.reply(id).unwrap()["code"].clone()), ["EEXIST", "EMFILE", "EINVAL"]);
    rig.send(Frame::cancel(RequestId(1)));
    rig.daemon_answers(3, json!({"exitCode": 0}));
    rig.start_terminal(6, Some("a"));
    rig.start_terminal(7, Some("b"));
    rig.request(8, json!({"op": "attachTerminal", "target": 3}));
    assert_eq!((rig.asked("pty").len(), rig.reply(8).unwrap()["code"].as_str()), (4, Some("EBADF")));
}

#[test]
fn an_owner_without_exec_can_neither_read_nor_kill_a_kept_terminal() {
    let mut rig = Rig::new();
    rig.start_terminal(1, Some("shell"));
    rig.daemon_prints(1, b"secret");
    rig.reload("second");
    rig.resume_with(&pass(&[Grant::Read], 600)).unwrap();
    rig.request(2, json!({"op": "attachTerminal", "target": 1}));
    rig.send(Frame::kill(RequestId(1)));
    assert!(rig.output(1).is_empty());
    assert!(rig.at_daemon.iter().all(|frame| frame.kind() == Some(FrameType::Request)));
}
