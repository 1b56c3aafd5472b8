//! Other commands, other devices and snapshots, beside a mount.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;

use caligo_testkit::noise;
use rustix::io::Errno;

use super::errno;
use crate::rig::{Device, wait_until};

#[test]
#[ignore = "needs FUSE"]
fn commands_and_the_mount_see_each_other_at_once() {
    let device = Device::new();
    let mount = device.mount("");
    let read = |name: &str| fs::read(device.path("mnt").join(name));
    device.write("mnt/file", "from the mount");
    device.assert_holds("file", "from the mount");
    let number = device.path("mnt/file").metadata().unwrap().ino();
    for len in [100_000, 10, 300_000] {
        device.put("file", noise(0, len));
        assert!(read("file").unwrap() == noise(0, len));
        assert_eq!(device.path("mnt/file").metadata().unwrap().ino(), number);
    }
    assert_eq!(errno(read("dir/moved")), Some(Errno::NOENT));
    device.ok("mkdir dir");
    device.ok("mv file dir/moved");
    assert!(read("dir/moved").unwrap() == noise(0, 300_000) && read("file").is_err());
    device.ok("put mnt/dir --to copied");
    device.ok("get copied mnt/got");
    assert!(read("got/dir/moved").unwrap() == noise(0, 300_000));
    device.ok("check");
    assert_eq!(device.slots().len(), 0);
    device.ok("drip --catch-up");
    assert_eq!(device.peer().ok("ls"), "copied\ndir\ngot\n");
    mount.unmount();
}

#[test]
#[ignore = "needs FUSE"]
fn an_open_file_keeps_its_content_when_a_command_replaces_or_removes_it() {
    let device = Device::new();
    device.put("replaced", noise(0, 300_000));
    device.put("removed", noise(1, 300_000));
    let mount = device.mount("");
    let open =
        ["replaced", "removed"].map(|name| File::open(device.path("mnt").join(name)).unwrap());
    device.put("replaced", "new");
    device.ok("rm removed");
    assert_eq!(
        device.sh("ls -A mnt; stat -c %s mnt/replaced; cat mnt/replaced"),
        "replaced\n3\nnew"
    );
    for (seed, mut file) in (0..).zip(open) {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).unwrap();
        assert!(bytes == noise(seed, 300_000));
    }
    wait_until(|| device.status("used_bytes") < 2000);
    mount.unmount();
    device.ok("check");
}

#[test]
#[ignore = "needs FUSE"]
fn commands_that_race_with_programs_lose_no_file() {
    let device = Device::with("--capacity 64MiB");
    let mount = device.mount("--drip-time 50ms");
    let program = crate::rig::PROGRAM;
    device.sh(&format!(
        "for n in $(seq 30); do seq $n 9000 > put$n; {program} put put$n --to both; {program} ls -R; done >/dev/null & puts=$!
        for n in $(seq 300); do mkdir -p mnt/both; seq $n 9000 > mnt/both/new; mv mnt/both/new mnt/both/own$n; sleep 0.002; done
        wait $puts"
    ));
    let seen = device.files("mnt");
    mount.unmount();
    device.ok("check");
    device.ok("get / out");
    assert!(seen.len() == 330 && device.files("out") == seen, "{:?}", seen.keys());
}

#[test]
#[ignore = "needs FUSE"]
fn snapshots_can_be_browsed_and_not_changed() {
    let device = Device::new();
    let mount = device.mount("");
    device.write("mnt/dir/file", "old");
    assert_eq!(device.sh("ls -A mnt/.snapshots"), "");
    device.ok("snapshot create before");
    device.write("mnt/dir/file", "new");
    assert_eq!(
        device.sh("cd mnt; ls -A . .snapshots; cat .snapshots/before/dir/file dir/file"),
        ".:\ndir\n\n.snapshots:\nbefore\noldnew"
    );
    let old = device.path("mnt/.snapshots/before/dir/file");
    for refusal in [
        fs::write(&old, "changed"),
        fs::remove_file(&old),
        fs::create_dir(device.path("mnt/.snapshots/made")),
        fs::remove_dir(device.path("mnt/.snapshots")),
    ] {
        assert_eq!(errno(refusal), Some(Errno::ROFS));
    }
    device.sh("cp mnt/.snapshots/before/dir/file mnt/dir/file");
    device.ok("snapshot delete before");
    assert_eq!(errno(fs::read(&old)), Some(Errno::NOENT));
    mount.unmount();
    device.assert_holds("dir/file", "old");
}

#[test]
#[ignore = "needs FUSE"]
fn a_read_only_mount_on_another_device_follows_the_writer() {
    let a = Device::new();
    let b = a.peer();
    let (writing, following) = (a.mount("--burst"), b.mount("--read-only"));
    let deliver = || {
        wait_until(|| a.status("pending_bytes") == 0);
        b.set_folder(&a.folder());
    };
    for (version, len) in [(0, 200_000), (1, 200_000), (2, 10), (3, 500_000)] {
        a.write("mnt/dir/file", noise(version, len));
        deliver();
        assert!(
            fs::read(b.path("mnt/dir/file")).unwrap() == noise(version, len),
            "version {version}"
        );
    }
    let number = |device: &Device| device.path("mnt/dir/file").metadata().unwrap().ino();
    assert_eq!(number(&a), number(&b));
    assert_eq!(errno(fs::write(b.path("mnt/new"), "")), Some(Errno::ROFS));

    // A file that was open across a change never gives a mix of both.
    a.write("mnt/dir/file", noise(4, 500_000));
    deliver();
    let mut open = File::open(b.path("mnt/dir/file")).unwrap();
    open.read_exact(&mut [0; 10]).unwrap();
    a.write("mnt/dir/file", noise(5, 500_000));
    deliver();
    assert!(fs::read(b.path("mnt/dir/file")).unwrap() == noise(5, 500_000));
    assert_eq!(errno(open.read_to_end(&mut Vec::new())), Some(Errno::STALE));
    drop(open);

    a.sh("mv mnt/dir mnt/moved");
    writing.unmount();
    b.set_folder(&a.folder());
    assert_eq!(b.sh("ls mnt"), "moved\n");
    following.unmount();
}

#[test]
#[ignore = "needs FUSE"]
fn a_new_target_or_time_from_a_command_is_seen() {
    let a = Device::new();
    a.sh("mkdir tree; ln -s old tree/link; echo text > tree/file");
    a.ok("put tree");
    let b = a.peer();
    let mounts = [a.mount(""), b.mount("--read-only")];
    let targets = || [&a, &b].map(|device| device.sh("readlink mnt/tree/link"));
    assert_eq!(targets(), ["old\n"; 2]);
    let open = File::open(a.path("mnt/tree/file")).unwrap();
    a.sh("ln -sfn new tree/link; touch -d @1000 tree/file");
    a.ok("put tree");
    a.ok("drip --catch-up");
    b.set_folder(&a.folder());
    assert_eq!(targets(), ["new\n"; 2]);
    drop(open);
    wait_until(|| a.path("mnt/tree/file").metadata().unwrap().mtime() == 1000);
    mounts.into_iter().for_each(|mount| drop(mount.unmount()));
}

#[test]
#[ignore = "needs FUSE"]
fn what_was_synced_when_another_device_took_over_can_be_saved() {
    let a = Device::new();
    let mount = a.mount("--drip-time 1d");
    a.ok("drip --catch-up");
    a.sh("for n in 1 2 3; do echo $n > mnt/$n; sync mnt/$n; done");
    mount.end(rustix::process::Signal::KILL);
    a.sh("fusermount3 -uz mnt");
    let b = a.peer();
    b.ok("takeover");
    b.put("theirs", "theirs");
    a.set_folder(&b.folder());
    assert_eq!(a.run("ls").exits(0, "--unpublished").out, "theirs\n");
    for _ in 0..2 {
        assert_eq!(a.ok("cat 1 2 3 --unpublished"), "1\n2\n3\n");
    }
}
