//! A job's holder against a tool that may send anything over its socket.
#![no_main]

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use libfuzzer_sys::fuzz_target;
use pi_env_protocol::{Frame, FrameDecoder, FrameType, RequestId};
use serde_json::{Value, json};

const SIGNALS: [&str; 5] = ["SIGINT", "SIGSTOP", "SIGCONT", "SIGKILL", "SIGWINCH"];

fn request(input: &mut Unstructured<'_>) -> Result<Value> {
    Ok(match input.int_in_range(0..=9)? {
        0 => json!({ "watch": input.arbitrary::<u64>()? }),
        1 => json!("screen"),
        2 => json!({ "input": "write" }),
        3 => json!({ "input": "closeStdin" }),
        4 => json!({ "input": { "resize": [input.int_in_range(0..=1100)?, input.int_in_range(0..=1100)?] } }),
        5 => json!("foreground"),
        6 => json!({ "kill": input.choose(&SIGNALS)? }),
        7 => json!({ "kill": input.arbitrary::<&str>()? }),
        8 => json!("stop"),
        _ => serde_json::from_slice(input.arbitrary()?).unwrap_or_default(),
    })
}

/// Gives all that the holder answered.
fn exchange(sent: Vec<u8>, has_terminal: bool) -> Vec<u8> {
    // The log goes into the working directory, but libFuzzer's own paths are relative to the present one.
    let (folder, former_folder) = (tempfile::tempdir().unwrap(), std::env::current_dir().unwrap());
    std::env::set_current_dir(&folder).unwrap();
    let (tool, holder) = UnixStream::pair().unwrap();
    let mut answered = Vec::new();
    std::thread::scope(|scope| {
        // The holder may hang up on bytes that are no frame, so either direction may fail.
        scope.spawn(|| (&tool).write_all(&sent).and_then(|()| tool.shutdown(Shutdown::Write)));
        scope.spawn(|| (&tool).read_to_end(&mut answered));
        pi_env_tools::serve_one_connection(holder, has_terminal);
    });
    std::env::set_current_dir(former_folder).unwrap();
    answered
}

fuzz_target!(|bytes: &[u8]| {
    // SAFETY: ignoring a signal installs no handler. A Rust program does this by itself, but libFuzzer's `main` does not.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    let mut input = Unstructured::new(bytes);
    let (has_terminal, is_framed) = (input.arbitrary().unwrap(), input.ratio(7, 8).unwrap());
    if !is_framed {
        exchange(input.take_rest().to_vec(), has_terminal);
        return;
    }

    let (mut sent, mut watches, mut others) = (Vec::new(), 0, 0);
    while !input.is_empty() {
        let (Ok(request), Ok(payload)) = (request(&mut input), input.arbitrary::<&[u8]>()) else { break };
        sent.extend(Frame::new(FrameType::Request, RequestId(0), &request, payload).unwrap().as_bytes());
        if request.get("watch").is_some() { watches += 1 } else { others += 1 }
    }
    let answered = exchange(sent, has_terminal);
    let (mut decoder, mut rest) = (FrameDecoder::default(), &answered[..]);
    let frames = std::iter::from_fn(|| decoder.decode(&mut rest).unwrap());
    let replies = frames.filter(|frame| frame.kind() != Some(FrameType::Event)).count();
    // A watch is answered only once the job has printed enough.
    assert!((others..=others + watches).contains(&replies));
});
