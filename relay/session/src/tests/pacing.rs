//! The frames of flow control, which the relay passes on only for a client that has asked for pacing.

use super::*;

fn paced(pass: &Pass) -> Rig {
    let mut rig = Rig::with_pass(pass);
    rig.request(1, json!({"op": "pace", "mode": "on"}));
    rig.daemon_answers(1, json!({}));
    (rig.frames, rig.at_daemon) = Default::default();
    rig
}

fn part(id: u32, json: &[u8], payload: &[u8]) -> Frame {
    Frame::from_parts(FrameType::Part, RequestId(id), json, payload).unwrap()
}

#[test]
fn a_client_that_has_not_asked_for_pacing_neither_sends_nor_gets_its_frames() {
    let mut rig = Rig::new();
    rig.send(part(2, b"", b"data"));
    rig.send(Frame::mark(3, 0.0, 0.0));
    rig.daemon_sends(Frame::mark(0, 0.0, 0.0));
    assert_eq!((rig.at_daemon.len(), rig.frames.len()), (0, 0));
}

#[test]
fn the_parts_of_a_request_that_is_denied_are_discarded() {
    let mut rig = paced(&pass(&[Grant::Read], 1_000));
    rig.send(part(2, b"", b"data"));
    rig.request(2, json!({"op": "write", "path": "/f"}));
    assert_eq!(rig.at_daemon, [part(2, b"", b"data"), Frame::discard(RequestId(2))]);
    assert!(rig.reply(2).unwrap()["code"].is_string());
}

#[test]
fn a_part_cannot_change_the_request_that_the_relay_checks() {
    let mut rig = paced(&full_pass());
    rig.send(part(2, br#"{"op":"rm","path":"/f","rest":"#, b""));
    assert_eq!(rig.end(), Some("protocol_error"));
    assert!(rig.at_daemon.iter().all(|frame| frame.kind() != Some(FrameType::Part)));
}

#[test]
fn a_part_cannot_join_a_request_of_the_relay() {
    let mut rig = paced(&full_pass());
    rig.send(part(pi_env_link::FIRST_RELAY_REQUEST_ID, b"", b"data"));
    assert_eq!(rig.end(), Some("protocol_error"));
    assert!(rig.at_daemon.iter().all(|frame| frame.kind() != Some(FrameType::Part)));
}

#[test]
fn the_parts_of_unfinished_requests_are_bounded() {
    let mut rig = paced(&full_pass());
    for id in 2..18 {
        rig.send(part(id, b"", &vec![0; MIB]));
    }
    rig.send(Frame::discard(RequestId(2)));
    rig.send(part(18, b"", &vec![0; MIB]));
    assert_eq!(rig.end(), None);
    rig.send(part(19, b"", b"x"));
    assert_eq!(rig.end(), Some("protocol_error"));
}

#[test]
fn a_new_owner_starts_without_pacing() {
    let mut rig = paced(&full_pass());
    rig.reload("second");
    assert_eq!(rig.asked("pace"), [json!({"op": "pace", "mode": "off"})]);
    rig.daemon_sends(Frame::mark(0, 0.0, 0.0));
    assert!(rig.frames.is_empty());
}
