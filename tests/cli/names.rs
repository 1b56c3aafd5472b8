//! Odd names, odd files, and sources that misbehave.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use caligo_testkit::noise;
use rustix::fs::{CWD, Mode, mkfifoat};

use crate::rig::{Device, PROGRAM, below, run};
use crate::terminal::on_terminal;

#[test]
fn any_name_comes_back_exactly_and_none_controls_a_terminal() {
    let device = Device::new();
    let names = [
        "caf\u{e9}".as_bytes(),
        "cafe\u{301}".as_bytes(),
        b"\xfe",
        b"\xff",
        b"two\nlines",
        b"-dash",
        b"\x1b[2J",
        &[b'n'; 255],
    ];
    for name in names {
        device.write(device.path("odd").join(OsStr::from_bytes(name)), name);
    }
    device.ok("put odd");
    device.ok("get odd out");
    assert_eq!(device.describe("out"), device.describe("odd"));
    for name in names {
        assert_eq!(
            run(device.command("cat").arg(OsStr::from_bytes(&[b"odd/", name].concat()))).bytes,
            name
        );
    }
    assert_eq!(device.json("ls odd")[7]["name_hex"], "ff");
    assert_eq!(
        device
            .run("ls odd -0")
            .bytes
            .split(|byte| *byte == 0)
            .filter(|it| names.contains(it))
            .count(),
        8
    );
    let screen = on_terminal(&mut device.command("ls odd"), &[]);
    assert!(
        screen.contains(r"two\nlines") && screen.contains(r"\xfe") && !screen.contains('\x1b'),
        "{screen:?}"
    );
    device.fails(&format!("mkdir {}", "n".repeat(256)), 1, "File name too long");
}

#[test]
fn times_links_holes_and_special_files_come_back_exactly() {
    let device = Device::new();
    let year = Duration::from_secs(365 * 86_400);
    for (name, time) in [
        ("1960", UNIX_EPOCH - 10 * year),
        ("0", UNIX_EPOCH),
        ("2040", UNIX_EPOCH + 70 * year + Duration::from_nanos(7)),
    ] {
        device.write(format!("odd/{name}"), name);
        File::open(device.path("odd").join(name)).unwrap().set_modified(time).unwrap();
    }
    fs::create_dir(device.path("odd/empty")).unwrap();
    fs::hard_link(device.path("odd/0"), device.path("odd/twin")).unwrap();
    symlink("nowhere", device.path("odd/dangling")).unwrap();
    mkfifoat(CWD, device.path("odd/fifo"), Mode::RUSR).unwrap();
    fs::set_permissions(device.path("odd/2040"), Permissions::from_mode(0o4751)).unwrap();
    File::create(device.path("odd/sparse")).unwrap().write_all_at(b"end", 20 << 20).unwrap();
    device.ok("put odd");
    device.ok("get odd out");
    assert_eq!(device.describe("out"), device.describe("odd"));
    assert!(device.path("out/sparse").metadata().unwrap().blocks() < 1000);
    assert!(device.ok("ls -l odd").contains("-rwsr-x--x"));
    device.fails("cat odd/fifo", 2, "special file");
}

#[test]
fn the_vault_is_skipped_and_an_unreadable_file_is_named() {
    let device = Device::new();
    device.write("readable", "text");
    device.write("unreadable", "text");
    fs::set_permissions(device.path("unreadable"), Permissions::from_mode(0o000)).unwrap();
    fs::copy(PROGRAM, device.path("program")).unwrap();
    let mut put = device.prepare(device.path("program"));
    put.args(["put", ".", "--exclude", "program"]);
    // Nothing is unreadable to the superuser.
    if rustix::process::geteuid().is_root() {
        let paths = below(&device.path("")).into_iter().chain([device.path("")]);
        paths.for_each(|path| chown(path, Some(65_534), None).unwrap());
        put.uid(65_534);
    }
    // Another test's child may hold the copy open for a moment.
    let mut output = None;
    crate::rig::wait_until(|| {
        output = put.output().ok();
        output.is_some()
    });
    let outcome =
        crate::rig::Outcome::from(output.unwrap()).exits(1, "unreadable: Permission denied");
    assert!(outcome.err.contains("vault, which belongs to the vault"), "{}", outcome.err);
    let stored = device.ok("ls -R");
    assert!(
        stored.contains("/readable")
            && !stored.contains("unreadable")
            && !stored.contains("/vault")
            && !stored.contains("state"),
        "{stored}"
    );
}

#[test]
fn a_file_that_keeps_changing_is_named_and_never_stored_torn() {
    let device = Device::with("--capacity 64MiB");
    device.write("logs/quiet", "quiet");
    device.write("logs/busy", noise(0, 20 << 20));
    let (busy, is_done) = (
        File::options().write(true).open(device.path("logs/busy")).unwrap(),
        AtomicBool::new(false),
    );
    let outcome = std::thread::scope(|scope| {
        scope.spawn(|| {
            for turn in (0u64..).take_while(|_| !is_done.load(Relaxed)) {
                busy.write_all_at(&turn.to_le_bytes(), 0).unwrap();
                busy.set_modified(UNIX_EPOCH + Duration::from_secs(turn)).unwrap();
            }
        });
        // A busy machine may hold the writer still for a whole run.
        let attempt = |number| device.run(&format!("put logs --to {number}"));
        let outcome =
            (0..3).map(|number| (number, attempt(number))).find(|(_, it)| it.code != Some(0));
        is_done.store(true, Relaxed);
        outcome
    });
    let (number, outcome) = outcome.expect("a change was noticed");
    outcome.exits(1, "busy");
    assert_eq!(device.ok(&format!("ls {number}/logs")), "quiet\n");
}

#[test]
fn get_writes_nothing_outside_its_destination() {
    let device = Device::new();
    device.write("outside/kept", "kept");
    device.write("second/tree/escape/kept", "overwritten");
    device.write("second/tree/file", "overwritten");
    fs::create_dir_all(device.path("first/tree")).unwrap();
    symlink(device.path("outside"), device.path("first/tree/escape")).unwrap();
    symlink("../outside/kept", device.path("first/tree/file")).unwrap();
    for source in ["first/tree", "second/tree"] {
        device.ok(&format!("put {source}"));
        device.ok("get tree out --force");
        assert_eq!(device.describe("out"), device.describe(source));
    }
    assert_eq!(device.files("outside"), [("kept".into(), b"kept".into())].into());
    device.fails("put first --to ../up", 2, "leads out");
    device.fails("mv tree/file ../../file", 2, "leads out");
}

#[test]
fn extended_attributes_of_any_length_come_back() {
    let device = Device::new();
    device.write("tree/file", "text");
    let attributes =
        [("user.empty", Vec::new()), ("user.long", noise(0, 3000)), ("user.short", b"hi".into())];
    for path in ["tree", "tree/file"] {
        for (name, value) in &attributes {
            rustix::fs::setxattr(device.path(path), *name, value, rustix::fs::XattrFlags::empty())
                .unwrap();
        }
    }
    device.ok("put tree");
    device.ok("get tree out");
    for (path, (name, value)) in
        ["out", "out/file"].iter().flat_map(|path| attributes.iter().map(move |it| (path, it)))
    {
        let mut found = [0; 4000];
        let len = rustix::fs::getxattr(device.path(path), *name, &mut found).unwrap();
        assert_eq!(found[..len], *value);
    }
}

#[test]
fn a_source_that_is_not_what_it_seems_replaces_nothing() {
    let device = Device::new();
    device.write("usb/photos/one", "one");
    symlink("usb/photos", device.path("photos")).unwrap();
    device.ok("put photos");
    device.remove("usb");
    device.fails("put photos --delete", 1, "leads nowhere");
    device.assert_holds("photos/one", "one");
    run(device.command("put /dev/stdin").stdin(std::process::Stdio::piped())).exits(2, "a pipe");
    device.fails("put /proc/cpuinfo", 1, "longer than it says");
    device.fails("put vault", 1, "belongs to the vault");
    assert_eq!(device.ok("ls"), "photos\n");

    device.write("tree/vault/plain", "plain");
    device.ok("put tree");
    device.fails("get tree .", 1, "the provider would read");
    assert!(!device.path("vault/plain").exists());
}

#[test]
fn excludes_match_however_a_path_is_spelled_and_are_never_deleted() {
    let device = Device::new();
    for name in ["q/a/build/x", "q/a/sub/kept.raw", "q/a/sub/gone"] {
        device.write(name, "text");
    }
    std::os::unix::fs::symlink("q", device.path("link")).unwrap();
    let whole = device.path("q/a/build").canonicalize().unwrap();
    for pattern in [
        "build",
        "/build",
        "build/",
        "a/build",
        "/a/build",
        "q/a/build",
        "./q/a/build",
        "q/../q/a/build",
        "link/a/bu*",
        whole.to_str().unwrap(),
    ] {
        let listed = device.ok(&format!("put q/a --dry-run --exclude {pattern}"));
        assert!(!listed.contains("build") && listed.contains("kept.raw"), "{pattern}");
    }
    assert!(device.ok("put q/a --dry-run --exclude *q* --exclude /gone").contains("gone"));
    let around = format!("put q/a --dry-run --exclude {}/*", device.path("link").display());
    assert!(device.ok(&around).contains("gone"));
    let both = format!("{around} --exclude {}", device.path("link/a/build").display());
    assert!(!device.ok(&both).contains("build"));
    device.ok("put q/a --exclude build");
    device.remove("q/a/sub");
    assert_eq!(device.json("put q/a --delete --exclude q/a/sub/* --exclude build")["removed"], 0);
    device.ok("put q/a --delete --exclude *.raw --exclude build");
    assert_eq!(device.ok("ls -R a"), "/a/sub\n/a/sub/kept.raw\n");
}
