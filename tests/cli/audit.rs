//! `caligo audit`, on a device that has a vault of its own.

use std::fs;

use rustix::process::Signal;
use serde_json::Value;

use crate::rig::{Device, PROGRAM, Running, below, wait_until};

const ACTIVITY: &str = "Whether you are working at all";

/// Its temporary files go into `tmp`.
fn device() -> Device {
    let mut device = Device::new();
    fs::create_dir(device.path("tmp")).unwrap();
    device.variables.push(("TMPDIR", device.path("tmp").display().to_string()));
    device
}

fn verdicts(outcome: &Value) -> Vec<&str> {
    let comparisons = outcome["comparisons"].as_array().unwrap();
    assert_eq!([&comparisons[0]["id"], &comparisons[0]["question"]], ["activity", ACTIVITY]);
    comparisons.iter().map(|it| it["verdict"].as_str().unwrap()).collect()
}

#[test]
fn ordinary_encryption_fails_every_test_and_nothing_but_the_report_is_left() {
    let device = device();
    let before = ["home", "vault"].map(|it| device.describe(it));
    let outcome =
        device.fails("audit --mode plain --json --out report.html", 1, "has 7 leaks, as expected");
    let json: Value = serde_json::from_str(&outcome.out).unwrap();
    assert_eq!(verdicts(&json["outcome"]), ["leaked"; 7]);
    crate::json::assert_promised([("audit".into(), json)]);
    assert!(outcome.err.contains(" trials, which take about"), "{}", outcome.err);
    assert!(fs::read_to_string(device.path("report.html")).unwrap().contains(ACTIVITY));
    assert_eq!(["home", "vault"].map(|it| device.describe(it)), before);
    assert_eq!(below(&device.path("tmp")).len(), 0);
}

#[test]
fn without_a_pace_the_report_says_that_idle_and_busy_can_be_told_apart() {
    let device = device();
    let before = ["home", "vault"].map(|it| device.describe(it));
    let text = device.ok("audit --mode cluster --trials 12");
    let answer = |question: &str| text.split("\n\n").find(|it| it.starts_with(question)).unwrap();
    assert!(
        answer(ACTIVITY).contains("Caligo    shows by design: can be told apart by sizes, counts"),
        "{text}"
    );
    for hidden in ["Whether you edit the same", "How many bytes", "Whether an access reads"] {
        assert!(
            answer(hidden).contains("Caligo    hidden")
                && answer(hidden).contains("Ordinary  leaks"),
            "{text}"
        );
    }
    assert!(answer("It hides").contains("Which blocks you ask for"));
    assert!(answer("It shows, by design").contains("`--pace` hides that"));
    assert!(answer("These tests cannot show").contains("Differences in timing of under"));
    assert_eq!(["home", "vault"].map(|it| device.describe(it)), before);
    assert_eq!(below(&device.path("tmp")).len(), 0);
}

#[test]
fn an_audit_that_is_interrupted_cleans_up() {
    let device = device();
    let running = device.start("audit --mode sync --trials 12 --out report.html");
    wait_until(|| below(&device.path("tmp")).iter().any(|it| it.ends_with("socket")));
    running.end(Signal::INT).exits(1, "stopped; the scratch vaults are removed");
    // The tests themselves may run under `nohup`.
    let mut command = device.prepare("env");
    command.args(["--default-signal=HUP", PROGRAM, "audit", "--mode", "plain"]);
    let running = Running::of(command);
    wait_until(|| !below(&device.path("tmp")).is_empty());
    running.end(Signal::HUP).exits(1, "stopped; the scratch vaults are removed");
    assert_eq!(below(&device.path("tmp")).len(), 0);
    assert!(!device.path("report.html").exists());
}

#[test]
fn what_makes_no_sense_is_refused_before_any_trial() {
    let device = device();
    for (line, code, words) in [
        ("", 2, "--mode"),
        ("--mode gocryptfs", 2, "possible values"),
        ("--mode remote --trials 11", 2, "12..=60"),
        ("--mode remote --trials 61", 2, "12..=60"),
        ("--mode remote --burst", 2, "is for `--mode sync`"),
        ("--mode sync --pace 1s", 2, "not for sync mode"),
        ("--mode plain --pace 1s", 2, "has no pace"),
        ("--mode plain --out tmp", 1, "is a folder"),
        ("--mode plain --out nowhere/report.html", 1, "nowhere/report.html"),
    ] {
        assert!(!device.fails(&format!("audit {line}"), code, words).err.contains("testing"));
    }
    device.remove("tmp");
    device.fails("audit --mode plain", 1, "tmp: No such file");
}

/// The unit tests do the same for sync and remote mode, and plant leaks too.
#[test]
#[ignore = "it needs the machine to itself"]
fn a_pace_hides_everything_that_is_tested() {
    let device = device();
    for mode in ["split", "cluster", "share"] {
        let json = device.json(&format!("audit --mode {mode} --pace 100ms --trials 12"));
        assert!(verdicts(&json["outcome"]).iter().all(|it| *it == "hidden"), "{json}");
        assert!(verdicts(&json["control"]).iter().all(|it| *it == "leaked"), "{json}");
    }
    assert_eq!(below(&device.path("tmp")).len(), 0);
}
