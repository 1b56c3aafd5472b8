//! Real processes, killed in the middle of a `put`.

use caligo_testkit::{Link, noise};
use rustix::process::Signal;

use super::{Provider, location, vault};
use crate::rig::{Device, Running, wait_until};

const ROOMY: &str = "--capacity 16MiB --block-size 4KiB";
const LARGE: usize = 6 << 20;

/// A `put` that has made some rounds, and has many to go.
fn putting(device: &Device, provider: &Provider, seed: u64) -> Running {
    device.write("large", noise(seed, LARGE));
    let mut put = device.start("put large");
    for _ in 0..6 + 3 * seed {
        let round = provider.round();
        wait_until(|| provider.round() != round || put.has_ended());
    }
    assert!(!put.has_ended());
    put
}

#[test]
fn a_client_that_is_killed_goes_on_and_keeps_other_devices_out_until_then() {
    let (device, providers) = vault(ROOMY);
    device.put("first", "kept");
    for seed in 0..3 {
        putting(&device, &providers[0], seed).end(Signal::KILL);
        device.teammate().fails("ls", 3, "takeover");
    }
    device.ok("put large");
    let other = device.teammate();
    other.assert_holds("first", "kept");
    other.assert_holds("large", noise(2, LARGE));
    other.fails("check", 0, "No problems");
}

#[test]
fn a_server_that_is_killed_costs_only_time() {
    let (device, mut providers) = vault(ROOMY);
    for (seed, provider) in (0..).zip(&mut providers) {
        let put = putting(&device, provider, seed);
        provider.kill();
        provider.start();
        put.wait().exits(0, "");
        device.teammate().assert_holds("large", noise(seed, LARGE));
    }
    device.fails("check", 0, "No problems");
}

#[test]
fn links_that_break_cost_only_time() {
    let mut providers = [Provider::new(), Provider::new()];
    let links = providers.each_mut().map(|provider| {
        let link = Link::start(([127, 0, 0, 1], provider.port).into(), Default::default());
        provider.line = link.reroute(&provider.line.parse().unwrap()).secret_line();
        link
    });
    let device = Device::at(location([&providers[..1], &providers[1..]]), ROOMY);
    for (seed, link) in (0..).zip(&links) {
        let put = putting(&device, &providers[0], seed);
        link.cut();
        put.wait().exits(0, "");
        device.assert_holds("large", noise(seed, LARGE));
    }
}

#[test]
fn a_takeover_brings_back_all_that_a_command_had_finished() {
    let (device, providers) = vault(ROOMY);
    device.put("first", noise(9, 1 << 20));
    let put = putting(&device, &providers[0], 0);
    put.signal(Signal::STOP);
    let other = device.teammate();
    other.fails("ls", 3, "takeover");
    other.fails("takeover", 0, "last checkpoint");
    other.put("second", "new");

    // The device was not lost after all.
    put.signal(Signal::CONT);
    put.wait().exits(3, "another device");
    assert_eq!(device.ok("ls"), "first\nsecond\n");
    device.assert_holds("first", noise(9, 1 << 20));

    putting(&device, &providers[0], 1).end(Signal::KILL);
    device.remove("home");
    device.fails("ls", 3, "takeover");
    device.ok("takeover");
    device.fails("check", 0, "No problems found in 2 paths");
}

#[test]
fn an_interrupted_put_is_not_resumed_over_blocks_that_were_given_up() {
    for repair in ["check --repair --accept-loss", "takeover --keep-newest"] {
        let (device, providers) = vault(ROOMY);
        putting(&device, &providers[0], 1).end(Signal::INT).exits(1, "goes on from here");
        // The newest records, which the put goes on from, are still on the device.
        providers[0].machine.remove("data/blobs/level");
        device.fails(repair, 0, "unreadable block");
        device.ok("put large");
        device.assert_holds("large", noise(1, LARGE));
    }
}
