//! Seeded properties of the frame codec and of line scans.

use fastrand::Rng;
use pi_env_protocol::reply::LineScan;
use pi_env_protocol::{Frame, FrameDecoder, FrameError, FrameType, LineScanner, MAX_FRAME_BYTES, RequestId};

const SEEDS: u64 = 3000;

fn pieces<'a>(rng: &mut Rng, mut bytes: &'a [u8]) -> Vec<&'a [u8]> {
    let most = [1, 3, 20, 1000][rng.usize(..4)];
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| bytes.split_off(..rng.usize(..=most).min(bytes.len())))?)
        .collect()
}

fn decode(pieces: Vec<&[u8]>) -> (Vec<Frame>, Result<usize, FrameError>) {
    let (mut decoder, mut frames) = (FrameDecoder::default(), Vec::new());
    for mut piece in pieces {
        while let Some(frame) = decoder.decode(&mut piece).transpose() {
            match frame {
                Ok(frame) => frames.push(frame),
                Err(error) => return (frames, Err(error)),
            }
        }
    }
    (frames, Ok(decoder.partial_bytes()))
}

fn random_frames(rng: &mut Rng) -> Vec<Frame> {
    use FrameType::{Cancel, Error, Event, Ping, Request, Result};
    let frame = |_| {
        let (kind, id) = ([Request, Result, Error, Event, Cancel, Ping][rng.usize(..6)], RequestId(rng.u32(..)));
        let [json, payload] = [1, 0].map(|least| (0..rng.usize(least..80)).map(|_| rng.u8(..)).collect::<Vec<_>>());
        let frame = Frame::from_parts(kind, id, &json, &payload).unwrap();
        assert_eq!(
            (frame.kind(), frame.id(), frame.json(), frame.payload()),
            (Some(kind), id, &json[..], &payload[..])
        );
        assert_eq!([Frame::head(kind, id, &json, payload.len()).unwrap(), payload].concat(), frame.as_bytes());
        frame
    };
    (0..5).map(frame).collect()
}

#[test]
fn frames_survive_any_cut() {
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let frames = random_frames(rng);
        let bytes: Vec<u8> = frames.iter().flat_map(Frame::as_bytes).copied().collect();
        assert_eq!(decode(pieces(rng, &bytes)), (frames, Ok(0)), "seed {seed}");
    }
}

#[test]
fn a_damaged_stream_reads_the_same_however_it_is_cut() {
    let mut errors = 0;
    for seed in 0..SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let mut bytes: Vec<u8> = random_frames(rng).into_iter().flat_map(Frame::into_bytes).collect();
        for _ in 0..4 {
            let at = rng.usize(..bytes.len());
            bytes[at] = rng.u8(..);
        }
        let whole = decode(vec![&bytes]);
        assert!(whole.0.iter().all(|frame| frame.payload().len() + 13 <= frame.as_bytes().len()), "seed {seed}");
        errors += u64::from(whole.1.is_err());
        assert_eq!(decode(pieces(rng, &bytes)), whole, "seed {seed}");
    }
    assert!(errors > SEEDS / 10);
}

#[test]
fn the_largest_frame_passes_and_the_next_does_not() {
    let sized = |length: usize| Frame::from_parts(FrameType::Result, RequestId(1), b"{}", &vec![0; length - 11]);
    let largest = sized(MAX_FRAME_BYTES).unwrap();
    assert_eq!(decode(vec![largest.as_bytes()]).0.len(), 1);
    assert_eq!(sized(MAX_FRAME_BYTES + 1), Err(FrameError::Length(16_777_217)));
    assert_eq!(decode(vec![&[1, 0, 0, 1]]).1, Err(FrameError::Length(16_777_217)));
    assert_eq!(decode(vec![&[0, 0, 0, 8]]).1, Err(FrameError::Length(8)));
}

/// The definition, on the whole file at once.
fn expected_scan(file: &[u8], start_line: usize, end_line: usize) -> LineScan {
    let mut offset = 0;
    let spans = file.split(|byte| *byte == b'\n').map(|line| {
        offset += line.len() + 1;
        (offset - line.len() - 1, offset - 1)
    });
    let lines: Vec<_> = spans.collect();
    let selected = lines.get(start_line..end_line.min(lines.len())).unwrap_or_default();
    let past_the_end = (file.len(), file.len());
    let (first, last) = (selected.first().unwrap_or(&past_the_end), selected.last().unwrap_or(&past_the_end));
    let decoded = |end: usize| {
        let text = String::from_utf8_lossy(&file[first.0..end]);
        text.strip_prefix('\u{FEFF}').filter(|_| first.0 == 0).unwrap_or(&text).len() as u64
    };
    LineScan {
        newlines: lines.len() as u64 - 1,
        start: first.0 as u64,
        end: last.1 as u64,
        first_line_end: first.1 as u64,
        last_line_start: last.0 as u64,
        selected_bytes: decoded(last.1),
        first_line_bytes: decoded(first.1),
    }
}

#[test]
fn a_line_scan_meets_its_definition_however_the_file_is_cut() {
    const MATERIAL: [&[u8]; 12] = [
        b"\n",
        b"\n",
        b"\r\n",
        b"ab",
        b"\xEF\xBB\xBF",
        b"\xEF\xBB",
        b"\xE2\x82\xAC",
        b"\xE2\x82",
        b"\xF0\x9F\x98\x80",
        b"\xF0\x9F",
        b"\x80",
        b"\xED\xA0\x80",
    ];
    for seed in 0..10 * SEEDS {
        let rng = &mut Rng::with_seed(seed);
        let file: Vec<u8> = (0..rng.usize(..24)).flat_map(|_| MATERIAL[rng.usize(..MATERIAL.len())]).copied().collect();
        let start_line = rng.usize(..6);
        let end_line = rng.bool().then(|| start_line + rng.usize(1..5));
        let mut scanner = LineScanner::new(start_line as u64, end_line.map(|line| line as u64));
        pieces(rng, &file).into_iter().for_each(|piece| scanner.push(piece));
        assert_eq!(scanner.finish(), expected_scan(&file, start_line, end_line.unwrap_or(usize::MAX)), "seed {seed}");
    }
}
