//! Seeded schedules of cuts, stalls and late sockets, during mixed work.

use fastrand::Rng;

use crate::world::{World, noise};

const SCHEDULES: u64 = 10_000;

#[test]
fn every_request_runs_once_and_every_byte_arrives_once() {
    let resumes: u32 = (0..SCHEDULES).map(run_schedule).sum();
    assert!(u64::from(resumes) > 2 * SCHEDULES, "the faults hardly bite: {resumes} resumes");
}

fn run_schedule(seed: u64) -> u32 {
    let mut rng = Rng::with_seed(seed);
    let round_trip = f64::from(rng.u32(1..400));
    let mut world = World::new(seed, round_trip, [0.2, 1.0, 10.0, 1000.0][rng.usize(..4)]);
    let first = world.stat();
    world.finish(first).unwrap();
    let source = content(&mut rng);
    world.relay.files.insert("/source".into(), source.clone());

    let mut log = Vec::<u8>::new();
    for _ in 0..3 {
        let (record, copy) = (content(&mut rng), content(&mut rng));
        log.extend(&record);
        let jobs = [world.append("/log", record), world.write("/copy", copy.clone()), world.read("/source")];
        for _ in 0..rng.usize(1..4) {
            world.pass(rng.f64() * 3.0 * round_trip);
            strike(&mut world, &mut rng);
            let held = world.relay.session.as_ref().unwrap().stream.buffered_bytes();
            assert!(held <= 2 * source.len() + 4096, "seed {seed}: the relay holds {held} bytes");
        }
        let [_, _, read] =
            jobs.map(|job| world.finish(job).unwrap_or_else(|failure| panic!("seed {seed}: {failure:?}")));
        assert!(read == source, "seed {seed}: the file read differs");
        assert!(world.relay.files["/copy"] == copy, "seed {seed}: the file written differs");
        assert!(world.relay.files["/log"] == log, "seed {seed}: an append was lost or repeated");
    }
    assert_eq!((world.relay.count("write"), world.relay.count("open")), (6, 3), "seed {seed}");
    assert_eq!(world.client.stats().pending_requests, 0, "seed {seed}");
    world.client.stats().reconnects
}

/// Mostly small, and now and then many messages long, or compressible.
fn content(rng: &mut Rng) -> Vec<u8> {
    match rng.u8(..100) {
        0 => noise(rng.u64(..), rng.usize(1..600_000)),
        1..5 => noise(rng.u64(..), 50).repeat(rng.usize(1..1000)),
        5..20 => noise(rng.u64(..), rng.usize(1..40_000)),
        _ => noise(rng.u64(..), rng.usize(1..400)),
    }
}

fn strike(world: &mut World, rng: &mut Rng) {
    let (now, late) = (world.now, world.now + rng.f64() * 30_000.0);
    let socket = world.sockets.last_mut().unwrap();
    match rng.u8(..6) {
        0 | 1 => {
            socket.up.reset_after(rng.usize(..3), now);
            socket.down.reset_after(rng.usize(..3), now);
        }
        // The client hears of the cut at once, and what it had sent reaches the relay long after.
        2 => {
            socket.up.stalled_until = late;
            socket.down.reset_after(0, now);
        }
        3 => socket.up.stalled_until = late,
        4 => socket.down.stalled_until = late,
        _ => world.silence(rng.f64() * 120_000.0),
    }
}
