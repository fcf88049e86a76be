//! One end of a link against a peer that may send anything.
#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use libfuzzer_sys::fuzz_target;
use pi_env_link::control::{ClientControl, RelayControl};
use pi_env_link::{MAX_DATA_BYTES, MAX_MESSAGE_BYTES, Message, Millis, Stream};

const WINDOW_BYTES: usize = 256 * 1024;

struct End {
    stream: Stream,
    now: Millis,
    delivered: u64,
    unconsumed: usize,
}

impl End {
    fn receive(&mut self, bytes: &[u8]) {
        match Message::parse(bytes) {
            Ok(Message::Control(json)) => {
                ClientControl::version_of(json);
                if let Ok(control) = serde_json::from_slice::<ClientControl>(json) {
                    assert_eq!(serde_json::from_slice(&control.encode()).ok(), Some(control));
                }
                let _ = serde_json::from_slice::<RelayControl>(json);
            }
            Ok(Message::Segment(segment)) => {
                let added = self.stream.handle_segment(self.now, segment).map_or(0, |data| data.len());
                self.delivered += added as u64;
                self.unconsumed += added;
                assert!(added <= MAX_DATA_BYTES && self.unconsumed <= WINDOW_BYTES);
                assert_eq!(self.stream.received(), self.delivered);
            }
            Err(_) => {}
        }
    }

    fn step(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        self.now += f64::from(input.arbitrary::<u8>()?);
        match input.int_in_range(0..=7)? {
            0 => self.receive(input.arbitrary()?),
            // A header that is nearly right, or chance would seldom get past the checks of its offsets.
            1 => {
                let mut message = vec![input.int_in_range(0..=3)?];
                for near in [self.stream.received(), self.stream.acknowledged(), self.stream.written()] {
                    message.extend(near.wrapping_add_signed(input.arbitrary::<i16>()?.into()).to_be_bytes());
                }
                let times = if input.ratio(1, 8)? { 1000 } else { 1 };
                message.extend(input.arbitrary::<&[u8]>()?.repeat(times));
                self.receive(&message);
            }
            2 => self.stream.write(vec![input.arbitrary()?; usize::from(input.arbitrary::<u16>()?) / 8]),
            3 => {
                while let Some(message) = self.stream.poll_outgoing(self.now) {
                    assert!(message.len() <= MAX_MESSAGE_BYTES);
                    assert!(matches!(Message::parse(&message), Ok(Message::Segment(_))));
                }
            }
            4 => {
                let bytes = input.int_in_range(0..=self.unconsumed)?;
                self.stream.consume(bytes);
                self.unconsumed -= bytes;
            }
            5 => {
                _ = self.stream.attach(self.stream.acknowledged().wrapping_add_signed(input.arbitrary::<i16>()?.into()))
            }
            6 => self.stream.detach(),
            _ => self.stream.ping(),
        }
        Ok(())
    }
}

fuzz_target!(|bytes: &[u8]| {
    let mut end = End { stream: Stream::new(WINDOW_BYTES), now: 0.0, delivered: 0, unconsumed: 0 };
    end.stream.attach(0).unwrap();
    end.receive(bytes);
    let mut input = Unstructured::new(bytes);
    while !input.is_empty() {
        let acknowledged = end.stream.acknowledged();
        if end.step(&mut input).is_err() {
            break;
        }
        assert!((acknowledged..=end.stream.written()).contains(&end.stream.acknowledged()));
    }
});
