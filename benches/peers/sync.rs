//! A vault in a synced folder, beside restic.

use serde_json::Value;

use crate::bench::{Bench, Cost, MIB, ROUNDS, median, race, row};

const FRESH: &str = "rm -rf home vault restic restic-cache out";
const MEMORY_TARGET_MIB: u64 = 300;

/// The experiment in section VI-A of the paper. Every slot that an epoch writes is uploaded.
pub fn paper(bench: &Bench) {
    (0..250).for_each(|number| bench.random_file(&format!("files/{number}"), 1));
    bench.run("caligo init --slots 1024 --slot-size 1MiB --drip-rate 3");
    // As in a vault that has been in use, every slot exists.
    bench.run("caligo drip --epochs 342 --drip-time 1ms; caligo put files --queue");
    let dripped: Value =
        serde_json::from_str(&bench.run("caligo drip --until-drained --drip-time 1ms --json"))
            .unwrap();
    bench.run("CALIGO_HOME=elsewhere caligo get files out; diff -r files out");
    let epochs = dripped["epochs"].as_u64().unwrap();
    let ratio = (epochs * 3 * MIB) as f64 / (250 * MIB) as f64;
    let result = format!("{ratio:.2} bytes uploaded for each stored");
    row(
        "The paper's experiment",
        format!("{epochs} epochs"),
        "the paper: about 2",
        &result,
        "1.3",
        ratio <= 1.3,
    );
}

/// restic syncs what it restores no more than `cp` does, so it is timed without that, and Caligo with it.
fn put_and_get(bench: &Bench, source: &str, work: &str, [put_target, get_target]: [f64; 2]) {
    let mut costs: [Vec<Cost>; 4] = Default::default();
    for _ in 0..ROUNDS {
        bench.run(&format!("{FRESH}; caligo init --capacity 2GiB; restic init"));
        costs[0].push(bench.time(&format!("caligo put {source}")));
        costs[1].push(bench.time(&format!("restic backup {source}")));
        costs[2].push(bench.time(&format!("caligo get {source} out")));
        bench.run(&format!("diff -r {source} out; rm -rf out"));
        costs[3].push(bench.time("restic restore latest --target out"));
    }
    let [put, backup, get, restore] = costs.map(median);
    race(&format!("`put` {work}"), put, ("restic", backup), put_target);
    race(&format!("`get` {work}"), get, ("restic", restore), get_target);
}

pub fn large_file(bench: &Bench) {
    bench.random_file("large", 512);
    put_and_get(bench, "large", "512 MiB", [2.0, 1.2]);
}

pub fn source_tree(bench: &Bench) {
    let files = bench.source_tree("tree");
    assert!(files > 4000, "the tree has only {files} files");
    put_and_get(bench, "tree", &format!("{files} source files"), [1.0, 1.0]);
}

/// Time is linear if five times the work costs no more than half as much again for each unit.
pub fn scale(bench: &Bench) {
    let measure = |make: &dyn Fn()| {
        bench.run(&format!("{FRESH} input; caligo init --capacity 8GiB"));
        make();
        let costs = [bench.time("caligo put input"), bench.time("caligo get input out")];
        bench.run("diff -r input out");
        costs
    };
    let files = [1024, 5120].map(|size| measure(&|| bench.random_file("input", size)));
    let trees = [100_000, 500_000].map(|count| measure(&|| bench.small_files("input", count)));
    for (work, [fifth, whole]) in [("a 5 GiB file", files), ("500,000 small files", trees)] {
        for (verb, (fifth, whole)) in ["put", "get"].into_iter().zip(fifth.into_iter().zip(whole)) {
            let growth = whole.seconds / fifth.seconds;
            let is_met = growth <= 7.5 && whole.peak_mib < MEMORY_TARGET_MIB;
            let (result, target) = (
                format!("{growth:.1} times as long"),
                format!("linear, under {MEMORY_TARGET_MIB} MiB"),
            );
            row(
                &format!("`{verb}` {work}"),
                whole,
                format!("a fifth of it: {fifth}"),
                &result,
                &target,
                is_met,
            );
        }
    }
}

pub fn opening(bench: &Bench) {
    let init = median(
        (0..ROUNDS)
            .map(|_| {
                bench.run(FRESH);
                bench.time("caligo init --capacity 11GiB")
            })
            .collect(),
    );
    bench.random_file("large", 1024);
    (0..10).for_each(|copy| drop(bench.run(&format!("caligo put large --to {copy}"))));
    let list = median((0..ROUNDS).map(|_| bench.time("caligo ls")).collect());
    for (work, cost) in [("`init`", init), ("`ls` of a vault that holds 10 GiB", list)] {
        row(work, cost, "", "", "2 s", cost.seconds < 2.0);
    }
}
