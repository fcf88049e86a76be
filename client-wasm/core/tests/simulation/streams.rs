//! Every kind of stream shares the one window: a small call beside it waits little, and memory stays flat.

use pi_env_client::{Millis, Signal};

use crate::calls::Job;
use crate::content::noise;
use crate::daemon::ALL_FEATURES;
use crate::network::Path;
use crate::world::World;

const MIB: usize = 1024 * 1024;
/// Round trip in ms, and Mbit/s.
const LINKS: [(Millis, f64); 4] = [(300.0, 0.064), (100.0, 0.25), (50.0, 10.0), (20.0, 100.0)];

type Load = fn(&mut World, usize);

/// Each runs for at least as long as the link needs for the given number of bytes.
const LOADS: [(&str, Load); 9] = [
    ("output", |world, _| drop(world.exec("noise", false))),
    ("text output", |world, _| drop(world.exec("text", false))),
    ("a window", |world, _| drop(world.exec("noise", true))),
    ("a watcher", |world, _| drop(world.watch())),
    ("50 processes", |world, _| (0..50).for_each(|_| drop(world.process("noise")))),
    ("stdin", |world, bytes| {
        let sink = started(world, "sink");
        world.write_stdin(&sink, noise(1, bytes));
    }),
    ("stdin in small writes", |world, bytes| {
        let sink = started(world, "sink");
        (0..(bytes / 400).min(3_000)).for_each(|seed| drop(world.write_stdin(&sink, noise(seed as u64, 400))));
    }),
    ("one append", |world, _| drop(world.append("/log", noise(1, 512 * 1024)))),
    ("200 writes", |world, _| (0..200).for_each(|n| drop(world.write(&format!("/{n}"), noise(n, 1_000))))),
];

fn started(world: &mut World, program: &'static str) -> Job {
    let job = world.process(program);
    world.time(World::stat);
    job
}

/// A session whose slow hop is the WebSocket, or else ssh.
fn connected(round_trip: Millis, megabits: f64, is_ssh_slow: bool) -> World {
    if !is_ssh_slow {
        return World::connected(round_trip, megabits);
    }
    let mut world = World::new(0, 0.0, f64::INFINITY);
    (world.ssh_up, world.ssh_down) = (Path::new(round_trip, megabits), Path::new(round_trip, megabits));
    world.connect(ALL_FEATURES)
}

#[test]
fn a_small_call_beside_any_stream_takes_at_most_three_round_trips() {
    for (name, load) in LOADS {
        for ((round_trip, megabits), is_ssh_slow) in LINKS.into_iter().flat_map(|link| [(link, false), (link, true)]) {
            let mut world = connected(round_trip, megabits, is_ssh_slow);
            load(&mut world, (megabits * 125.0 * 60.0 * round_trip) as usize);
            // The first window is sent before the rate is known, and ssh carries text without deflating it.
            let first_window_ms = if is_ssh_slow { 48_000.0 } else { 13_000.0 } / (megabits * 125.0);
            world.pass(first_window_ms + 12.0 * round_trip);
            let wait = world.longest_small_call(15.0 * round_trip) / round_trip;
            let case = format!("{name} at {megabits} Mbit/s, slow ssh: {is_ssh_slow}");
            println!("{case}: {wait:.1} round trips, {} and {} bytes", world.relay_peak_bytes, world.daemon_peak_bytes);
            assert!(wait <= 3.0, "{case}: {wait} round trips");
            assert!(world.relay_peak_bytes <= 2 * MIB && world.daemon_peak_bytes <= 8 * MIB, "{case}");
        }
    }
}

#[test]
fn a_keystroke_and_a_short_file_are_quick_beside_floods_in_both_directions() {
    for (round_trip, megabits) in LINKS {
        let mut world = World::connected(round_trip, megabits);
        world.daemon.files.insert("/short".into(), noise(1, 1_200));
        let cat = started(&mut world, "cat");
        (0..8).for_each(|_| drop(world.exec("noise", false)));
        world.write("/upload", noise(1, (megabits * 125.0 * 150.0 * round_trip) as usize));
        world.pass(20.0 * round_trip);
        for typed in 1..=10 {
            let began = world.now;
            world.write_stdin(&cat, b"x".to_vec());
            while cat.received.get() < typed {
                world.step(Millis::INFINITY);
            }
            let (echo, read) =
                ((world.now - began) / round_trip, world.time(|world| world.read("/short")) / round_trip);
            // On the slowest link the file is two pieces, and the second waits for the turns of the eight floods.
            let (most_echo, most_read) = if megabits < 0.1 { (3.2, 9.0) } else { (3.0, 5.0) };
            assert!(echo <= most_echo && read <= most_read, "at {megabits} Mbit/s: {echo} and {read} round trips");
        }
    }
}

#[test]
fn random_data_after_text_that_deflates_well_does_not_flood_the_link() {
    let mut world = World::connected(100.0, 1.0);
    world.exec("yes", false);
    world.pass(2_000.0);
    world.exec("noise", false);
    let wait = world.longest_small_call(5_000.0);
    assert!(wait <= 300.0, "{wait} ms");
}

#[test]
fn a_flood_runs_on_through_an_outage_and_calls_are_quick_after_it() {
    let mut world = World::connected(100.0, 1.0);
    let flood = world.exec("noise", false);
    world.pass(3_000.0);
    world.cut(2_000.0);
    while world.client.stats().reconnects == 0 {
        world.step(Millis::INFINITY);
    }
    assert!(world.daemon.printed_bytes > 8 << 20, "the program has waited for the client");
    let wait = world.longest_small_call(10_000.0);
    assert!(wait <= 300.0, "{wait} ms");
    assert!(world.relay_peak_bytes <= MIB && world.daemon_peak_bytes <= 16 * MIB);
    world.client.signal(world.now, flood.id, Signal::Abort);
    world.finish(flood).unwrap_err();
    world.pass(500.0);
    assert_eq!(world.daemon.held_bytes(), 0, "the backlog of an aborted command is dropped");
}

#[test]
fn output_that_the_caller_holds_back_does_not_grow_with_outages() {
    // If the relay has not heard of the hold before the first outage, the program gets one share of its buffer.
    for (notice_ms, most) in [(1_000.0, 4 * MIB), (0.0, 16 * MIB)] {
        let mut world = World::connected(20.0, 100.0);
        let flood = started(&mut world, "noise");
        world.client.signal(world.now, flood.id, Signal::Hold);
        world.pass(notice_ms);
        for _ in 0..3 {
            world.cut(2_000.0);
            world.pass(15_000.0);
        }
        let held = world.daemon.printed_bytes - flood.received.get();
        assert!(held <= most as u64, "the client holds {held} bytes");
        world.client.signal(world.now, flood.id, Signal::Release);
        let printed = world.daemon.printed_bytes;
        world.pass(1_000.0);
        assert!(flood.received.get() > printed);
    }
}
