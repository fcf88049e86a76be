//! File transfers on many links: how well they fill the link, and how long a small call beside them waits.

use pi_env_client::{Millis, Signal};

use crate::calls::Job;
use crate::content::{noise, text};
use crate::daemon::{ALL_FEATURES, STOCK_FEATURES};
use crate::world::World;

/// Round trip in ms, Mbit/s, and KiB to move.
const LINKS: [(Millis, f64, usize); 5] =
    [(50.0, 10.0, 8192), (300.0, 1.0, 4096), (20.0, 100.0, 16_384), (150.0, 30.0, 49_152), (300.0, 0.064, 512)];

fn start(world: &mut World, path: &str, upward: bool, content: Vec<u8>) -> Job {
    if upward {
        return world.write(path, content);
    }
    world.daemon.files.insert(path.into(), content);
    world.read(path)
}

fn small_calls_beside(world: &mut World, jobs: &[Job]) -> Vec<Millis> {
    world.small_calls_until(|_| jobs.iter().all(Job::is_done))
}

fn ninth_decile(sorted: &[Millis]) -> Millis {
    sorted[sorted.len() * 9 / 10]
}

#[test]
fn transfers_fill_the_link_and_small_calls_wait_little() {
    for (features, jitter) in [(ALL_FEATURES, 0.0), (ALL_FEATURES, 0.3), (STOCK_FEATURES, 0.0)] {
        for (round_trip, megabits, kibibytes) in LINKS {
            for (upward, transfers) in [(false, 1), (true, 1), (false, 8), (true, 8)] {
                let mut world = World::new(0, round_trip, megabits).connect(features);
                (world.up.jitter, world.down.jitter) = (jitter * round_trip, jitter * round_trip);
                let (began, bytes) = (world.now, kibibytes << 10);
                let jobs: Vec<_> = (0..transfers)
                    .map(|n| start(&mut world, &format!("/{n}"), upward, noise(1, bytes / transfers)))
                    .collect();
                let wait = ninth_decile(&small_calls_beside(&mut world, &jobs)) / round_trip;
                let share = bytes as f64 / (world.now - began) / (megabits * 125.0);
                let case = format!(
                    "{megabits} Mbit/s at {round_trip} ms, up: {upward}, {transfers} at once, jitter {jitter}, {} features",
                    features.len()
                );
                println!("{case}: {share:.2} of the link, {wait:.1} round trips");
                // On the slowest link the pieces are so small that their headers count.
                let least = if megabits < 1.0 || jitter > 0.0 { 0.8 } else { 0.85 };
                assert!(share >= least && wait <= 3.0, "{case}: {share} of the link, {wait} round trips");
            }
        }
    }
}

#[test]
fn the_first_transfer_on_a_slow_link_blocks_a_call_for_under_two_seconds() {
    for features in [ALL_FEATURES, STOCK_FEATURES] {
        for (upward, content) in
            [(false, noise(1, 200_000)), (true, noise(1, 200_000)), (false, text(500_000)), (true, text(500_000))]
        {
            let mut world = World::new(0, 300.0, 0.064).connect(features);
            let job = start(&mut world, "/file", upward, content);
            let longest = small_calls_beside(&mut world, &[job]).pop().unwrap();
            println!("first transfer, up: {upward}: {longest:.0} ms");
            assert!(longest < 2_000.0, "up: {upward}, {features:?}: {longest} ms");
        }
    }
}

#[test]
fn the_queue_drains_when_the_rate_drops_tenfold() {
    for upward in [false, true] {
        let mut world = World::connected(50.0, 100.0);
        let job = start(&mut world, "/file", upward, noise(1, 24 << 20));
        world.pass(1_000.0);
        (world.up.bytes_per_ms, world.down.bytes_per_ms) = (1_250.0, 1_250.0);
        world.pass(1_000.0);
        let delays = small_calls_beside(&mut world, &[job]);
        assert!(delays[delays.len() - 1] <= 150.0, "{delays:?}");
    }
}

#[test]
fn the_link_is_filled_again_when_the_route_gets_longer() {
    for (upward, round_trip) in [(false, 50.0), (true, 50.0), (false, 300.0), (true, 300.0)] {
        let mut world = World::connected(20.0, 10.0);
        let (began, job) = (world.now, start(&mut world, "/file", upward, noise(1, 24 << 20)));
        world.pass(1_000.0);
        (world.up.delay, world.down.delay) = (round_trip / 2.0, round_trip / 2.0);
        world.finish(job).unwrap();
        let share = f64::from(24 << 20) / (world.now - began) / 1_250.0;
        println!("from 20 to {round_trip} ms, up: {upward}: {share:.2} of the link");
        assert!(share >= 0.8, "from 20 to {round_trip} ms, up: {upward}: {share} of the link");
    }
}

#[test]
fn an_upload_and_a_download_each_keep_their_direction_full() {
    // Round trip in ms, and Mbit/s down and up.
    for (round_trip, down, up) in [
        (50.0, 10.0, 10.0),
        (50.0, 10.0, 1.0),
        (50.0, 1.0, 10.0),
        (20.0, 100.0, 100.0),
        (300.0, 1.0, 1.0),
        (300.0, 0.064, 0.064),
        (100.0, 20.0, 0.5),
    ] {
        for upload_first in [false, true] {
            let mut world = World::connected(round_trip, down);
            world.up.bytes_per_ms = up * 125.0;
            let span = 60.0 * round_trip;
            for upward in [upload_first, !upload_first] {
                let bytes = if upward { up } else { down } * 125.0 * 2.0 * span;
                start(&mut world, &format!("/{upward}"), upward, noise(1, bytes as usize));
                world.pass(15.0 * round_trip);
            }
            let (began, before) = (world.now, world.client.stats());
            let wait = world.longest_small_call(span) / round_trip;
            let (after, time) = (world.client.stats(), world.now - began);
            let down_share = (after.bytes_received - before.bytes_received) as f64 / time / (down * 125.0);
            let up_share = (after.bytes_sent - before.bytes_sent) as f64 / time / (up * 125.0);
            let case = format!(
                "{down} down and {up} up at {round_trip} ms: {down_share:.2} and {up_share:.2}, {wait:.1} round trips"
            );
            println!("{case}");
            assert!(down_share >= 0.9 && up_share >= 0.9 && wait <= 3.0, "{case}");
        }
    }
}

#[test]
fn clocks_that_drift_apart_neither_fill_nor_empty_the_link() {
    for drift in [-1e-4, 1e-4] {
        let mut world = World::connected(40.0, 1.0);
        world.daemon.clock_drift = drift;
        let flood = world.exec("noise", false);
        world.pass(400_000.0);
        let before = flood.received.get();
        let wait = world.longest_small_call(5_000.0);
        let share = (flood.received.get() - before) as f64 / 5_000.0 / 125.0;
        assert!(wait <= 120.0 && share >= 0.8, "drift {drift}: {wait} ms, {share} of the link");
    }
}

#[test]
fn a_wide_link_is_filled_in_a_few_round_trips() {
    for upward in [false, true] {
        let mut world = World::connected(50.0, 10_000.0);
        let mut round_trips = || world.time(|world| start(world, "/file", upward, noise(1, 32 << 20))) / 50.0;
        let (first, second) = (round_trips(), round_trips());
        println!("wide, up: {upward}: {first:.1} round trips, then {second:.1}");
        assert!(first <= 11.0 && second <= 7.0, "{first} round trips, then {second}");
    }
}

#[test]
fn a_megabyte_of_text_costs_one_round_trip_beyond_its_deflated_size() {
    for upward in [false, true] {
        let mut world = World::connected(50.0, 10.0);
        world.time(|world| start(world, "/file", upward, text(1_000_000)));
        let moved = |world: &World| world.client.stats().bytes_sent + world.client.stats().bytes_received;
        let before = moved(&world);
        let time = world.time(|world| start(world, "/file", upward, text(1_000_000)));
        let extra = (time - (moved(&world) - before) as f64 / 1_250.0) / 50.0;
        println!("text, up: {upward}: {time:.0} ms, {extra:.2} round trips extra");
        assert!(extra <= 1.1, "up: {upward}: {extra} round trips");
    }
}

#[test]
fn an_aborted_transfer_leaves_the_link_within_a_few_round_trips() {
    for upward in [false, true] {
        let mut world = World::connected(100.0, 1.0);
        let job = start(&mut world, "/file", upward, noise(1, 1 << 20));
        world.pass(1_000.0);
        world.client.signal(world.now, job.id, Signal::Abort);
        assert_eq!(world.finish(job).unwrap_err().code, "aborted");
        world.pass(400.0);
        assert!(world.longest_small_call(1_000.0) <= 105.0);
        assert_eq!(world.daemon.held_bytes(), 0);
        assert_eq!(
            world.daemon.files.contains_key("/file"),
            !upward,
            "an upload in parts changes nothing until its end"
        );
    }
}

#[test]
fn closing_does_not_wait_behind_an_upload() {
    let mut world = World::connected(300.0, 0.064);
    world.write("/file", noise(1, 4 << 20));
    world.pass(10_000.0);
    world.client.close(world.now);
    world.pass(900.0);
    assert!(world.relay.session.is_none());
}
