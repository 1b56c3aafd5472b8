//! What programs rely on beyond the suites, and what a full or damaged vault gives them.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt};

use caligo_testkit::noise;
use rustix::fs::{AtFlags, CWD, FlockOperation, Mode, OFlags, RenameFlags, SeekFrom, XattrFlags};
use rustix::io::Errno;

use super::errno;
use crate::rig::{Device, wait_until};

fn free(device: &Device) -> u64 {
    let space = rustix::fs::statvfs(device.path("mnt")).unwrap();
    space.f_bavail * space.f_frsize
}

/// What is in the vault, and not only in the kernel's cache.
fn read_afresh(file: &File, len: usize) -> std::io::Result<Vec<u8>> {
    file.sync_all()?;
    rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?;
    let mut bytes = vec![0; len];
    file.read_exact_at(&mut bytes, 0).map(|()| bytes)
}

#[test]
#[ignore = "needs FUSE"]
fn a_removed_file_lives_while_it_is_open_and_then_frees_its_room() {
    let device = Device::new();
    let mount = device.mount("");
    let empty = free(&device);
    device.write("mnt/file", noise(0, 1 << 20));
    let file = File::options().read(true).write(true).open(device.path("mnt/file")).unwrap();
    fs::remove_file(device.path("mnt/file")).unwrap();
    file.write_all_at(&noise(1, 1000), 1 << 20).unwrap();
    assert_eq!((device.ok("ls -R"), device.sh("ls -A mnt")), Default::default());
    device.ok("check");
    assert!(
        read_afresh(&file, (1 << 20) + 1000).unwrap()
            == [noise(0, 1 << 20), noise(1, 1000)].concat()
    );
    assert!(file.metadata().unwrap().nlink() == 0 && free(&device) < empty - 1_000_000);
    drop(file);
    wait_until(|| free(&device) >= empty - 4096);

    let nameless = rustix::fs::open(
        device.path("mnt"),
        OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC,
        Mode::RUSR,
    )
    .unwrap();
    rustix::io::write(&nameless, b"named later").unwrap();
    let by_handle = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&nameless));
    rustix::fs::linkat(CWD, by_handle, CWD, device.path("mnt/named"), AtFlags::SYMLINK_FOLLOW)
        .unwrap();
    drop(nameless);
    mount.unmount();
    device.assert_holds("named", "named later");
    device.ok("check");
}

#[test]
#[ignore = "needs FUSE"]
fn attributes_holes_locks_and_numbers_hold_across_a_remount() {
    let device = Device::new();
    let (a, b) = (device.path("mnt/a"), device.path("mnt/b"));
    let mount = device.mount("");
    File::create(&b).unwrap().write_all_at(b"far", 1 << 40).unwrap();
    device.write("mnt/a", "near");
    rustix::fs::setxattr(&b, "user.long", &noise(0, 60_000), XattrFlags::CREATE).unwrap();
    assert_eq!(rustix::fs::setxattr(&b, "user.long", b"", XattrFlags::CREATE), Err(Errno::EXIST));
    assert_eq!(rustix::fs::removexattr(&b, "user.none"), Err(Errno::NODATA));
    assert_eq!(
        rustix::fs::renameat_with(CWD, &a, CWD, &b, RenameFlags::NOREPLACE),
        Err(Errno::EXIST)
    );
    rustix::fs::renameat_with(CWD, &a, CWD, &b, RenameFlags::EXCHANGE).unwrap();
    let lock = || {
        File::open(&a)
            .map(|file| (rustix::fs::flock(&file, FlockOperation::NonBlockingLockExclusive), file))
            .unwrap()
    };
    let (first, second) = (lock(), lock());
    assert_eq!((first.0, second.0), (Ok(()), Err(Errno::WOULDBLOCK)));
    assert_eq!(
        errno(File::create(device.path("mnt/c")).unwrap().set_len(1 << 51)),
        Some(Errno::FBIG)
    );
    let number = first.1.metadata().unwrap().ino();
    drop((first, second));
    mount.unmount();

    let mount = device.mount("");
    let (file, mut value) = (File::open(&a).unwrap(), vec![0; 65_536]);
    let len = rustix::fs::getxattr(&a, "user.long", &mut value).unwrap();
    assert!(value[..len] == noise(0, 60_000) && fs::read(&b).unwrap() == b"near");
    assert_eq!((file.metadata().unwrap().ino(), file.metadata().unwrap().blocks()), (number, 1));
    assert_eq!(rustix::fs::seek(&file, SeekFrom::Data(0)), Ok(1 << 40));
    assert_eq!(rustix::fs::seek(&file, SeekFrom::Hole(1 << 40)), Ok((1 << 40) + 3));
    drop(file);
    mount.unmount();
}

#[test]
#[ignore = "needs FUSE"]
fn a_very_large_folder_can_be_emptied_while_it_is_listed() {
    let device = Device::with("--capacity 64MiB");
    let mount = device.mount("");
    device.sh("mkdir mnt/many; cd mnt/many; seq 50000 | xargs touch");
    let remove =
        |entry: std::io::Result<fs::DirEntry>| fs::remove_file(entry.unwrap().path()).unwrap();
    assert_eq!(fs::read_dir(device.path("mnt/many")).unwrap().map(remove).count(), 50_000);
    fs::remove_dir(device.path("mnt/many")).unwrap();
    mount.unmount();
    assert!(device.status("used_bytes") < 1000);
}

#[test]
#[ignore = "needs FUSE"]
fn a_full_vault_says_so_by_the_close_and_removing_makes_room() {
    let device = Device::new();
    let mount = device.mount("--drip-time 5ms");
    device.write("source", noise(0, 1 << 20));
    for round in 0..3 {
        device.sh("for file in a b c; do cp source mnt/$file; done");
        assert!(
            free(&device).abs_diff((1 << 20) - 33_000) < 10_000,
            "{} in round {round}",
            free(&device)
        );
        assert!(device.sh("cp source mnt/d 2>&1 && exit 1; true").contains("No space left"));
        assert!(free(&device) < 40_000);
        let stored = device.run("cat d").bytes;
        wait_until(|| fs::read(device.path("mnt/d")).is_ok_and(|shown| shown == stored));
        let mut overwritten = File::options().write(true).open(device.path("mnt/a")).unwrap();
        overwritten
            .write_all(&noise(round, 1 << 20))
            .and_then(|()| overwritten.sync_all())
            .unwrap();
        drop(overwritten);
        device.sh("mv mnt/d mnt/e; rm mnt/e mnt/a mnt/b");
    }
    // A snapshot holds what is removed.
    device.sh("cp source mnt/a; cp source mnt/b");
    device.ok("snapshot create kept");
    assert!(device.sh("rm mnt/a; cp source mnt/a 2>&1 && exit 1; true").contains("No space left"));
    device.ok("grow 8MiB");
    device.sh("cp source mnt/a");
    mount.unmount();
    device.ok("check");
    device.assert_holds("a", noise(0, 1 << 20));
}

#[test]
#[ignore = "needs FUSE"]
fn damage_is_an_io_error_for_its_file_alone() {
    let device = Device::new();
    device.put("good", noise(0, 300_000));
    let earlier = device.slots();
    device.put("bad", noise(1, 300_000));
    for (slot, mut bytes) in device
        .folder()
        .into_iter()
        .filter(|(it, _)| it.starts_with("lane") && !earlier.contains(it))
    {
        bytes[40_000] ^= 1;
        device.set_file(&slot, Some(&bytes));
    }
    let mount = device.mount("--drip-time 1ms");
    assert_eq!(errno(fs::read(device.path("mnt/bad"))), Some(Errno::IO));
    wait_until(|| device.ok("status").contains("cannot publish"));
    assert!(fs::read(device.path("mnt/good")).unwrap() == noise(0, 300_000));
    device.sh("rm mnt/bad; echo new > mnt/new");
    mount.unmount().exits(0, "is damaged");
    assert_eq!(device.ok("ls"), "good\nnew\n");
}

#[test]
#[ignore = "needs FUSE"]
fn a_bad_place_or_a_system_without_fuse_gets_advice() {
    let device = Device::new();
    device.write("full/file", "text");
    device.fails("mount full", 1, "not empty");
    device.fails("mount vault/inside", 2, "belongs to the vault");
    device.fails("mount no/such", 1, "no/such");
    device.peer().fails("mount mnt", 3, "--read-only");
    let script = format!(
        "unshare --mount sh -c 'mount -t tmpfs none /dev; {} mount mnt 2>&1' || true",
        crate::rig::PROGRAM
    );
    assert!(device.sh(&script).contains("install the package `fuse3`"));
    let mount = device.mount("");
    device.fails("mount mnt", 5, "already");
    device.fails("mount other", 5, "already");
    mount.unmount();
}
