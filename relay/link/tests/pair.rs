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

#[test]
fn bytes_arrive_once_and_buffers_keep_their_limits() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let mut ends = [(); 2].map(|()| {
            let mut write = |_| {
                let mut bytes = vec![7; rng.usize(1..=LARGEST_WRITE_BYTES) >> rng.u8(..4)];
                let random = if rng.u8(..8) == 0 { bytes.len() / 10 } else { bytes.len() };
                rng.fill(&mut bytes[..random]);
                bytes
            };
            let (stream, unwritten) = (Stream::new(WINDOW_BYTES), (0..30).map(&mut write).collect());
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
