//! Seeded schedules of cuts, stalls and late sockets, during mixed work.

use fastrand::Rng;
use pi_env_client::Signal;

use crate::content::noise;
use crate::daemon::{ALL_FEATURES, STOCK_FEATURES};
use crate::world::World;

const SCHEDULES: u64 = 3_000;
const MIXED_SCHEDULES: u64 = 40;

#[test]
fn every_request_runs_once_and_every_byte_arrives_once() {
    let resumes: u32 = (0..SCHEDULES).map(run_schedule).sum();
    assert!(u64::from(resumes) > 2 * SCHEDULES, "the faults hardly bite: {resumes} resumes");
}

fn run_schedule(seed: u64) -> u32 {
    let mut rng = Rng::with_seed(seed);
    let round_trip = f64::from(rng.u32(1..400));
    let mut world = World::new(seed, round_trip, [0.2, 1.0, 10.0, 1000.0][rng.usize(..4)])
        .connect(if seed.is_multiple_of(4) { STOCK_FEATURES } else { ALL_FEATURES });
    let source = content(&mut rng);
    world.daemon.files.insert("/source".into(), source.clone());

    let mut log = Vec::<u8>::new();
    for _ in 0..3 {
        let (record, copy) = (content(&mut rng), content(&mut rng));
        log.extend(&record);
        let jobs = [world.append("/log", record), world.write("/copy", copy.clone()), world.read("/source")];
        for _ in 0..rng.usize(1..4) {
            world.pass(rng.f64() * 3.0 * round_trip);
            strike(&mut world, &mut rng);
            let held = world.relay.held_bytes();
            assert!(
                held <= 2 * source.len() + 2 * (log.len() + copy.len()) + 4096,
                "seed {seed}: the relay holds {held} bytes"
            );
        }
        let [_, _, read] =
            jobs.map(|job| world.finish(job).unwrap_or_else(|failure| panic!("seed {seed}: {failure:?}")));
        assert!(read == source, "seed {seed}: the file read differs");
        assert!(world.daemon.files["/copy"] == copy, "seed {seed}: the file written differs");
        assert!(world.daemon.files["/log"] == log, "seed {seed}: an append was lost or repeated");
    }
    assert_eq!((world.daemon.count("write"), world.daemon.count("open")), (6, 3), "seed {seed}");
    assert_eq!(world.client.stats().pending_requests, 0, "seed {seed}");
    world.client.stats().reconnects
}

/// `PI_ENV_SEED` runs one schedule alone.
#[test]
fn mixed_streams_and_cuts_keep_the_bounds_on_waiting_and_memory() {
    match std::env::var("PI_ENV_SEED") {
        Ok(seed) => run_mixed_schedule(seed.parse().unwrap()),
        Err(_) => (0..MIXED_SCHEDULES).for_each(run_mixed_schedule),
    }
}

fn run_mixed_schedule(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let (round_trip, megabits) =
        [(300.0, 0.064), (300.0, 1.0), (100.0, 0.5), (50.0, 4.0), (20.0, 10.0)][rng.usize(..5)];
    let mut world = World::new(seed, round_trip, megabits).connect(ALL_FEATURES);
    (world.up.jitter, world.down.jitter) = (rng.f64() * 0.1 * round_trip, rng.f64() * 0.1 * round_trip);
    world.daemon.clock_drift = (rng.f64() - 0.5) * 2e-4;
    let (sink, mut typed, mut finite, mut endless) = (world.process("sink"), Vec::<u8>::new(), Vec::new(), Vec::new());
    world.time(World::stat);
    for phase in 0..4 {
        for _ in 0..rng.usize(1..4) {
            let bytes = noise(rng.u64(..), (rng.f64() * megabits * 125.0 * 30.0 * round_trip) as usize + 1);
            let path = format!("/{}", finite.len());
            match rng.u8(..7) {
                0 => endless.push(world.exec(["noise", "text"][rng.usize(..2)], rng.bool())),
                1 => endless.push(world.watch()),
                2 => finite.push((world.process("text 100000"), Vec::new())),
                3 => finite.push((world.write(&path, bytes), Vec::new())),
                4 => finite.push((world.append(&path, bytes), Vec::new())),
                5 => {
                    typed.extend(&bytes);
                    finite.push((world.write_stdin(&sink, bytes), Vec::new()));
                }
                _ => {
                    world.daemon.files.insert(path.clone(), bytes.clone());
                    finite.push((world.read(&path), bytes));
                }
            }
            world.pass(rng.f64() * 3.0 * round_trip);
        }
        if rng.bool() {
            strike(&mut world, &mut rng);
        }
        // This call waits out the fault. The windows then start afresh, and the first ones have to pass.
        world.time(World::stat);
        world.pass(8.0 * round_trip + 26_000.0 / (megabits * 125.0));
        let until = world.now + 15.0 * round_trip;
        let delays = world.small_calls_until(|world| world.now >= until);
        let [median, longest] = [delays.len() / 2, delays.len() - 1].map(|place| delays[place] / round_trip);
        assert!(median <= 3.0 && longest <= 3.5, "seed {seed}, phase {phase}: {median} and {longest} round trips");
    }
    for job in endless {
        let deadline = world.now + 2_000.0 * round_trip;
        while job.received.get() == 0 {
            assert!(world.now < deadline, "seed {seed}: a stream has starved");
            world.step(deadline);
        }
        world.client.signal(world.now, job.id, Signal::Abort);
    }
    for (job, expected) in finite {
        assert!(world.finish(job).unwrap() == expected, "seed {seed}: a file read differs");
    }
    world.pass(10.0 * round_trip);
    assert!(world.daemon.input == typed, "seed {seed}: input was lost or repeated");
    assert!(world.relay_peak_bytes <= 1 << 20, "seed {seed}: the relay held {} bytes", world.relay_peak_bytes);
    assert!(world.daemon_peak_bytes <= 18 << 20, "seed {seed}: the daemon held {} bytes", world.daemon_peak_bytes);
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
