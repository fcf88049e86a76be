//! Two streams joined in memory, with slow readers and sockets that are cut anywhere.

use std::collections::VecDeque;

use fastrand::Rng;
use pi_env_flow::{Codec, NativeCodec};
use pi_env_link::{LinkError, MAX_MESSAGE_BYTES, Message, Stream};

const WINDOW_BYTES: usize = 256 * 1024;
/// A writer waits while this much is unacknowledged.
const BUFFER_BYTES: usize = 64 * 1024;
const LARGEST_WRITE_BYTES: usize = 70_000;

struct End {
    stream: Stream,
    unwritten: VecDeque<Vec<u8>>,
    got: Vec<u8>,
    consumed: usize,
    inbox: VecDeque<Vec<u8>>,
}

fn deliver(stream: &mut Stream, message: &[u8]) -> Result<Vec<u8>, LinkError> {
    let Message::Segment(segment) = Message::parse(message)? else { return Err(LinkError::Malformed) };
    Ok(stream.handle_segment(0.0, segment)?.into_owned())
}

fn reconnect([one, other]: &mut [End; 2]) {
    one.stream.attach(other.stream.received()).unwrap();
    other.stream.attach(one.stream.received()).unwrap();
    one.inbox.clear();
    other.inbox.clear();
}

fn text(rng: &mut Rng, length: usize) -> Vec<u8> {
    let word = |number: u64| format!("{:x} ", number.wrapping_mul(0x9e37_79b9_7f4a_7c15)).into_bytes();
    std::iter::repeat_with(|| word(rng.u64(..500))).flatten().take(length).collect()
}

#[test]
fn small_pieces_of_text_deflate_better_for_a_peer_that_keeps_a_history() {
    let [alone, with_history] = [false, true].map(|keeps_history| {
        let (mut sender, mut receiver) = (Stream::new(WINDOW_BYTES), Stream::new(WINDOW_BYTES));
        if keeps_history {
            receiver = receiver.keeping_history();
        }
        sender.set_peer_keeps_history(keeps_history);
        sender.attach(0).unwrap();
        let content = text(&mut Rng::with_seed(1), 128 * 1024);
        for piece in content.chunks(4096) {
            sender.write(piece.to_vec());
            sender.end_message();
        }
        let messages = std::iter::from_fn(|| sender.poll_outgoing(0.0));
        assert!(messages.flat_map(|message| deliver(&mut receiver, &message).unwrap()).eq(content));
        sender.traffic_out().wire_bytes
    });
    assert!(with_history < alone / 2, "{with_history} against {alone}");
}

#[test]
fn bytes_arrive_once_and_buffers_keep_their_limits() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut ends = [(); 2].map(|()| {
            let mut write = |_| {
                let mut bytes = vec![7; rng.usize(1..=LARGEST_WRITE_BYTES) >> rng.u8(..4)];
                let random = if rng.u8(..8) == 0 { bytes.len() / 10 } else { bytes.len() };
                rng.fill(&mut bytes[..random]);
                // Text with few words refers far back, so a history that is off by one byte would show.
                if rng.u8(..3) == 0 {
                    bytes = text(&mut rng, bytes.len());
                }
                bytes
            };
            let unwritten = (0..30).map(&mut write).collect();
            let mut stream = Stream::new(WINDOW_BYTES).keeping_history();
            stream.set_peer_keeps_history(seed % 4 != 0);
            End { stream, unwritten, got: Vec::new(), consumed: 0, inbox: VecDeque::new() }
        });
        let wanted = [1, 0].map(|peer: usize| Vec::from(ends[peer].unwritten.clone()).concat());
        reconnect(&mut ends);
        for step in 0.. {
            assert!(step < 200_000, "seed {seed}: the streams are stuck");
            if ends[0].got.len() >= wanted[0].len() && ends[1].got.len() >= wanted[1].len() {
                break;
            }
            let side = rng.usize(..2);
            let end = &mut ends[side];
            match rng.u8(..200) {
                0..4 => reconnect(&mut ends),
                4 | 5 => {
                    let bytes = rng.usize(..=end.got.len() - end.consumed);
                    end.stream.consume(bytes);
                    end.consumed += bytes;
                }
                6..60 if end.stream.buffered_bytes() < BUFFER_BYTES + LARGEST_WRITE_BYTES => {
                    end.stream.write(end.unwritten.pop_front().unwrap_or_default());
                }
                60..130 => {
                    let message = end.stream.poll_outgoing(0.0);
                    assert!(message.as_ref().is_none_or(|message| message.len() <= MAX_MESSAGE_BYTES));
                    ends[1 - side].inbox.extend(message);
                }
                _ => {
                    if let Some(message) = end.inbox.pop_front() {
                        end.got.extend(deliver(&mut end.stream, &message).unwrap());
                    }
                    assert!(end.got.len() - end.consumed <= WINDOW_BYTES, "seed {seed}: the window is overrun");
                }
            }
        }
        assert!(ends.map(|end| end.got) == wanted, "seed {seed}: the bytes differ");
    }
}

#[test]
fn a_peer_that_breaks_the_rules_is_named() {
    let segment = |kind: u8, offset: u64, received: u64, body: &[u8]| {
        [&[kind][..], &offset.to_be_bytes(), &received.to_be_bytes(), &[0; 8], body].concat()
    };
    let bomb = NativeCodec.deflate(&vec![0; WINDOW_BYTES + 1], 6);
    let mut stream = Stream::new(WINDOW_BYTES);
    assert_eq!(deliver(&mut stream, &segment(0, 0, 0, b"ab")), Ok(b"ab".to_vec()));
    assert_eq!(deliver(&mut stream, &segment(0, 1, 0, b"bc")), Ok(b"c".to_vec()));
    for (message, error) in [
        (vec![0; 24], LinkError::Malformed),
        (segment(9, 3, 0, b""), LinkError::Malformed),
        (segment(4, 3, 0, &NativeCodec.deflate(b"d", 6)), LinkError::Malformed),
        (segment(0, 4, 0, b"e"), LinkError::Gap),
        (segment(0, 3, 1, b""), LinkError::BadAcknowledgement),
        (segment(0, 3, 0, &vec![0; WINDOW_BYTES]), LinkError::Overrun),
        (segment(1, 3, 0, &bomb), LinkError::BadData),
        (segment(1, 3, 0, b"\xff\xff"), LinkError::BadData),
    ] {
        assert_eq!(deliver(&mut stream, &message), Err(error));
    }
    assert_eq!(stream.attach(1), Err(LinkError::BadAcknowledgement));
}
