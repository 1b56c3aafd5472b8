//! Processes that work at once, and some that die or sleep.

use std::io::Read;
use std::process::Stdio;
use std::thread;

use caligo_testkit::{Minio, noise};
use rustix::process::Signal;

use super::SMALL;
use crate::rig::{Device, Running, wait_until};

/// Starts a `put` of most of the vault, and returns once it has noted some of that in the root.
fn put_partly(device: &Device) -> Running {
    device.write("large", noise(99, 3 << 20));
    let mut put = device.start("put large");
    wait_until(|| {
        assert!(!put.has_ended(), "it was too quick to interrupt");
        device.status("unfinished_bytes") > 0
    });
    put
}

/// Each is another process, on one of four devices.
fn eight_put_at_once(first: &Device) {
    let devices: Vec<_> = (0..4).map(|_| first.teammate()).collect();
    let content = |writer: u64, file: u64| noise(10 * writer + file, 1 + 15_000 * file as usize);
    thread::scope(|scope| {
        for writer in 0..8 {
            let device = &devices[writer as usize % 4];
            scope.spawn(move || {
                for file in 0..3 {
                    device.write(format!("{writer}-{file}"), content(writer, file));
                    device.ok(&format!("put {writer}-{file} --to shared"));
                    device.ok("ls -R");
                }
            });
        }
    });
    first.ok("get shared all");
    let expected = (0..24).map(|it| (format!("{}-{}", it / 3, it % 3), content(it / 3, it % 3)));
    assert!(first.files("all") == expected.collect());
    first.ok("check");
}

#[test]
fn eight_processes_that_put_at_once_lose_no_file() {
    let data = tempfile::tempdir().unwrap();
    let (device, _server) = Device::on_server(data.path());
    eight_put_at_once(&device);
    eight_put_at_once(&Device::with(SMALL));
}

#[test]
#[ignore = "needs MinIO"]
fn eight_processes_that_put_at_once_on_s3_lose_no_file() {
    let minio = Minio::start();
    eight_put_at_once(&Device::at(
        [minio.variables(), vec![("CALIGO_VAULT", minio.location("v"))]].concat(),
        SMALL,
    ));
}

#[test]
fn the_space_of_a_killed_put_comes_back() {
    let one = Device::with(SMALL);
    let other = one.teammate();
    other.write("next", noise(7, 3_800_000));
    for (cleaner, command) in [(&one, "mkdir anything"), (&other, "takeover --drop-unfinished")] {
        put_partly(&one).end(Signal::KILL);
        cleaner.ok(command);
        assert_eq!(other.status("unfinished_bytes"), 0);
        other.ok("put next");
        other.ok("rm next");
    }
    one.fails("check", 0, "No problems");
}

#[test]
fn a_suspended_put_holds_nobody_up_and_overwrites_nothing() {
    let one = Device::with(SMALL);
    let (other, put) = (one.teammate(), put_partly(&one));
    put.signal(Signal::STOP);
    other.put("small", noise(1, 800_000));
    other.assert_holds("small", noise(1, 800_000));
    put.signal(Signal::CONT);
    // It may have slept between a result and its answer.
    if put.wait().code != Some(0) {
        one.ok("put large");
    }
    other.assert_holds("large", noise(99, 3 << 20));
    one.assert_holds("small", noise(1, 800_000));
    other.fails("check", 0, "No problems");
}

#[test]
fn a_reader_keeps_its_file_while_another_device_deletes_it() {
    let one = Device::with(SMALL);
    one.ok("grow 12MiB");
    // More than is fetched at once, and far more than a pipe holds.
    one.put("file", noise(0, 5 << 20));
    let mut cat = one.command("cat file").stdout(Stdio::piped()).spawn().unwrap();
    let (mut out, mut bytes) = (cat.stdout.take().unwrap(), vec![0]);
    out.read_exact(&mut bytes).unwrap();
    let other = one.teammate();
    other.ok("rm file");
    assert!(other.status("returning_bytes") >= 5 << 20);
    out.read_to_end(&mut bytes).unwrap();
    assert!(cat.wait().unwrap().success() && bytes == noise(0, 5 << 20));
    other.ok("mkdir anything");
    assert!(other.status("returning_bytes") < 100_000);
}
