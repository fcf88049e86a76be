//! Push-back in both directions, and credit while the client is away.

use super::*;
use crate::SMALLEST_BUFFER_BYTES;

const CHUNK: [u8; 16 * 1024] = [b'y'; 16 * 1024];

fn small_rig() -> Rig {
    Rig::with_limits(Limits { buffer_per_session: MIB, ..Limits::default() })
}

/// Prints until the relay stops reading, and gives how much that was.
fn flood(rig: &mut Rig, id: u32) -> usize {
    let mut printed = 0;
    while rig.session.wants_daemon_output() {
        assert!(printed < 4 * MIB, "the relay never pushes back");
        rig.daemon_prints(id, &CHUNK);
        printed += CHUNK.len();
    }
    printed
}

#[test]
fn a_full_buffer_pushes_back_and_is_not_the_daemons_silence() {
    let mut rig = small_rig();
    rig.start_command(1);
    rig.cut();
    let printed = flood(&mut rig, 1);
    assert!(rig.session.held_bytes() < MIB + 2 * CHUNK.len());
    rig.daemon_speaks = false;
    rig.wait(600.0 * SECOND);
    rig.resume();
    rig.wait(20.0 * SECOND);
    assert_eq!((rig.end(), rig.output(1).len()), (None, printed));
}

#[test]
fn a_cancel_gets_past_a_full_buffer() {
    let mut rig = small_rig();
    rig.client_consumes = false;
    rig.start_command(1);
    flood(&mut rig, 1);
    rig.send(Frame::cancel(RequestId(1)));
    assert_eq!(rig.at_daemon.last(), Some(&Frame::cancel(RequestId(1))));
}

#[test]
fn a_crowded_relay_gives_each_session_only_the_smallest_buffer() {
    let mut rig = small_rig();
    rig.start_command(1);
    rig.cut();
    rig.session.set_crowded(true);
    assert!(flood(&mut rig, 1) <= SMALLEST_BUFFER_BYTES);
}

#[test]
fn a_daemon_that_does_not_read_closes_the_clients_window() {
    let mut rig = small_rig();
    rig.daemon_reads = false;
    for id in 1..=200 {
        rig.send(frame(FrameType::Request, id, json!({"op": "writeChunk", "handle": 1}), &CHUNK));
    }
    assert!(rig.session.held_bytes() < 2 * MIB);
    rig.daemon_reads = true;
    rig.settle();
    assert_eq!(rig.at_daemon.iter().map(|frame| frame.id().0).collect::<Vec<_>>(), (1..=200).collect::<Vec<_>>());
}

#[test]
fn frames_larger_than_the_buffer_pass_both_ways() {
    let mut rig = Rig::with_limits(Limits { buffer_per_session: SMALLEST_BUFFER_BYTES, ..Limits::default() });
    let payload = vec![7; 2 * MIB];
    rig.send(frame(FrameType::Request, 1, json!({"op": "write", "path": "/x"}), &payload));
    assert!(rig.at_daemon[0].payload() == payload);
    for piece in frame(FrameType::Result, 1, json!({}), &payload).as_bytes().chunks(100_000) {
        assert!(rig.session.wants_daemon_output());
        rig.session.handle_daemon_output(rig.now, piece);
    }
    rig.settle();
    assert!(rig.output(1) == payload);
}

#[test]
fn the_relays_own_answers_are_bounded_for_a_client_that_does_not_read() {
    let mut rig = small_rig();
    rig.start_terminal(1, Some("shell"));
    (0..4).for_each(|_| rig.daemon_prints(1, &CHUNK));
    rig.client_consumes = false;
    for id in 2..100 {
        rig.request(id, json!({"op": "attachTerminal", "target": 1}));
    }
    assert!(rig.session.held_bytes() < 3 * MIB);
    rig.client_consumes = true;
    rig.stream.consume(usize::MAX / 2);
    rig.settle();
    assert!(rig.reply(99).is_some());
}

#[test]
fn a_program_that_floods_gets_its_share_and_a_build_goes_on() {
    let mut rig = small_rig();
    let (yes, build) = (1, 2);
    rig.start_terminal(yes, None);
    rig.start_command(build);
    rig.cut();
    rig.wait(2.0 * SECOND);
    let mut print_all_that_is_granted = |id| {
        let mut printed = 0;
        while let room @ 1.. = rig.credit(id) as usize - printed {
            assert!(rig.session.wants_daemon_output());
            rig.daemon_prints(id, &CHUNK[..room.min(CHUNK.len())]);
            printed += room.min(CHUNK.len());
        }
        printed
    };
    for printed in [yes, build].map(&mut print_all_that_is_granted) {
        assert!((MIB / 3..MIB / 2).contains(&printed), "{printed}");
    }
}

#[test]
fn a_short_cut_grants_nothing_and_a_return_stops_the_granting() {
    let mut rig = Rig::new();
    rig.start_command(1);
    rig.daemon_prints(1, &CHUNK[..1000]);
    rig.cut();
    rig.wait(0.2 * SECOND);
    rig.resume();
    assert_eq!(rig.credit(1), 1000);

    rig.cut();
    rig.wait(2.0 * SECOND);
    rig.resume();
    let granted = rig.credit(1);
    (0..4).for_each(|_| rig.daemon_prints(1, &CHUNK));
    assert_eq!((granted, rig.credit(1)), (1000 + 64 * 1024, granted));
}

#[test]
fn a_client_that_leaves_output_unanswered_is_away_and_an_idle_one_is_not() {
    let mut rig = Rig::new();
    rig.start_command(1);
    rig.wait(12.0 * SECOND);
    rig.socket_carries = false;
    rig.daemon_prints(1, &CHUNK[..1000]);
    rig.wait(4.0 * SECOND);
    assert_eq!(rig.credit(1), 1000);
    rig.wait(2.0 * SECOND);
    let granted = rig.credit(1);
    assert_eq!(granted, 1000 + 64 * 1024);

    rig.socket_carries = true;
    rig.settle();
    (0..4).for_each(|_| rig.daemon_prints(1, &CHUNK));
    assert_eq!(rig.credit(1), granted);
}

#[test]
fn the_short_tail_of_a_frame_that_fills_the_buffer_is_acknowledged_at_once() {
    let mut rig = Rig::with_limits(Limits { buffer_per_session: SMALLEST_BUFFER_BYTES, ..Limits::default() });
    rig.start_command(1);
    // The first message on a link is 16 KiB, and the following ones are as large as they may be.
    rig.daemon_prints(1, &vec![7; 16 * 1024 + SMALLEST_BUFFER_BYTES]);
    for _ in 0..2 {
        rig.daemon_prints(1, &vec![7; SMALLEST_BUFFER_BYTES]);
        assert!(rig.session.wants_daemon_output());
    }
}
