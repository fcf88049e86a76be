//! The frame decoder, on a stream that is cut anywhere.
#![no_main]

use libfuzzer_sys::fuzz_target;
use pi_env_protocol::{Frame, FrameDecoder, FrameError};

fn decode(bytes: &[u8], piece_bytes: usize) -> (Vec<Frame>, Option<FrameError>) {
    let (mut decoder, mut frames) = (FrameDecoder::default(), Vec::new());
    for mut piece in bytes.chunks(piece_bytes) {
        while let Some(frame) = decoder.decode(&mut piece).transpose() {
            match frame {
                Ok(frame) => frames.push(frame),
                Err(error) => return (frames, Some(error)),
            }
        }
    }
    (frames, None)
}

fuzz_target!(|input: (u8, &[u8])| {
    let (cut, bytes) = input;
    let whole = decode(bytes, usize::MAX);
    assert_eq!(decode(bytes, usize::from(cut) + 1), whole);
    assert!(bytes.starts_with(&whole.0.iter().flat_map(Frame::as_bytes).copied().collect::<Vec<_>>()));
    for frame in whole.0 {
        let _ = (frame.kind(), frame.id(), frame.json(), frame.payload(), frame.is_kill());
    }
});
