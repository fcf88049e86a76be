//! The scheduler on many links. Time is virtual, so these are counts and not timings.

use pi_env_client::Millis;

use crate::world::{Job, World, noise};

/// Round trip in ms, Mbit/s, and MiB to move.
const LINKS: [(Millis, f64, usize); 5] =
    [(50.0, 10.0, 8), (300.0, 1.0, 4), (20.0, 100.0, 16), (150.0, 30.0, 24), (20.0, 1.0, 2)];

fn start(world: &mut World, path: &str, upward: bool, bytes: usize) -> Job {
    if upward {
        return world.write(path, noise(1, bytes));
    }
    world.relay.files.insert(path.into(), noise(1, bytes));
    world.read(path)
}

/// The delays of small calls until `jobs` are done, sorted, and when that was.
fn small_calls_beside(world: &mut World, jobs: &[Job]) -> (Vec<Millis>, Millis) {
    let (mut delays, mut small) = (Vec::new(), (world.now, world.stat()));
    while !jobs.iter().all(Job::is_done) {
        world.step(Millis::INFINITY);
        if small.1.is_done() {
            delays.push(world.now - small.0);
            small = (world.now, world.stat());
        }
    }
    delays.sort_by(f64::total_cmp);
    (delays, world.now)
}

fn ninth_decile(sorted: &[Millis]) -> Millis {
    sorted[sorted.len() * 9 / 10]
}

#[test]
fn transfers_fill_the_link_and_small_calls_wait_little() {
    for (round_trip, megabits, mebibytes) in LINKS {
        for (upward, transfers) in [(false, 1), (true, 1), (false, 8), (true, 8)] {
            let mut world = World::connected(round_trip, megabits);
            let (began, bytes) = (world.now, mebibytes << 20);
            let jobs: Vec<_> =
                (0..transfers).map(|n| start(&mut world, &format!("/{n}"), upward, bytes / transfers)).collect();
            let (delays, ended) = small_calls_beside(&mut world, &jobs);
            let (share, wait) =
                (bytes as f64 / (ended - began) / (megabits * 125.0), ninth_decile(&delays) / round_trip);
            let case = format!("{megabits} Mbit/s at {round_trip} ms, up: {upward}, {transfers} at once");
            println!("{case}: {share:.2} of the link, {wait:.1} round trips");
            assert!(share >= 0.85, "{case}: {share} of the link");
            // On a near and slow link, even the smallest piece takes longer than a round trip.
            assert!(wait <= 3.0 || wait * round_trip <= 250.0, "{case}: {wait} round trips");
        }
    }
}

#[test]
fn the_queue_drains_when_the_rate_drops_tenfold() {
    for upward in [false, true] {
        let mut world = World::connected(50.0, 100.0);
        let job = start(&mut world, "/file", upward, 24 << 20);
        world.pass(1_000.0);
        (world.up.bytes_per_ms, world.down.bytes_per_ms) = (1_250.0, 1_250.0);
        world.pass(2_000.0);
        let (delays, _) = small_calls_beside(&mut world, &[job]);
        assert!(ninth_decile(&delays) <= 150.0, "{delays:?}");
    }
}

#[test]
fn both_directions_move_at_once() {
    let mut world = World::connected(50.0, 10.0);
    let (began, jobs) =
        (world.now, [start(&mut world, "/up", true, 8 << 20), start(&mut world, "/down", false, 8 << 20)]);
    let (delays, ended) = small_calls_beside(&mut world, &jobs);
    let share = f64::from(8 << 20) / (ended - began) / 1_250.0;
    println!("{share:.2} of the link each way, {} ms", ninth_decile(&delays));
    assert!(share >= 0.65 && ninth_decile(&delays) <= 175.0);
}

#[test]
fn a_wide_link_is_filled_in_a_few_round_trips() {
    for upward in [false, true] {
        let mut world = World::connected(50.0, 10_000.0);
        let (began, job) = (world.now, start(&mut world, "/file", upward, 32 << 20));
        world.finish(job).unwrap();
        println!("{} round trips", (world.now - began) / 50.0);
        assert!(world.now - began <= 500.0);
    }
}
