//! The fields of `--json`, which scripts rely on. `json-fields.txt` may gain some, and never lose one.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::cluster::Alone;
use crate::rig::{Device, PASSPHRASE};

const CHEAP: &str = "--argon2-memory 8MiB --argon2-passes 1";

fn fields(path: &str, value: &Value) -> BTreeSet<String> {
    let below: BTreeSet<_> = match value {
        Value::Object(all) => {
            all.iter().flat_map(|(name, it)| fields(&format!("{path}.{name}"), it)).collect()
        }
        Value::Array(all) => all.iter().flat_map(|it| fields(&format!("{path}[]"), it)).collect(),
        _ => BTreeSet::new(),
    };
    if below.is_empty() { [path.into()].into() } else { below }
}

#[track_caller]
pub fn assert_promised(outputs: impl IntoIterator<Item = (String, Value)>) {
    let line = |(name, value)| format!("{name}: {}", Vec::from_iter(fields("", &value)).join(" "));
    let is_new = |line: &String| !include_str!("json-fields.txt").lines().any(|it| it == line);
    let new = Vec::from_iter(outputs.into_iter().map(line).filter(is_new));
    assert!(new.is_empty(), "json-fields.txt lacks these lines:\n{}", new.join("\n"));
}

impl Device {
    /// Each under its mode and its command, which is the part of the line before any `|`.
    pub fn outputs(&self, mode: &str, lines: &[&str]) -> Vec<(String, Value)> {
        let output = |line: &&str| {
            let name = format!("{mode}{}", line.split(" |").next().unwrap());
            let outcome = self.run(&format!("{} --json", line.replace('|', "")));
            (name, serde_json::from_str(&outcome.out).expect(&outcome.err))
        };
        lines.iter().map(output).collect()
    }
}

#[test]
fn the_commands_of_a_sync_vault_keep_their_fields() {
    let mut device = Device::without_vault();
    device.variables.push(("CALIGO_NEW_PASSPHRASE", PASSPHRASE.into()));
    device.write("dir/file", "text");
    std::os::unix::fs::symlink("file", device.path("dir/link")).unwrap();
    device.ok(&format!("--vault other init --capacity 1MiB {CHEAP}"));
    let mut outputs = device.outputs(
        "",
        &[
            &format!("init | --capacity 1MiB {CHEAP}"),
            "put --dry-run | dir",
            "put | dir",
            "get | dir out",
            "ls | dir",
            "ls missing",
            "mkdir | new",
            "mv | new old",
            "rm | -r old",
            "snapshot create | first",
            "snapshot list",
            "copy | --to other",
            "snapshot delete | first",
            "grow | 2MiB",
            "drip | --catch-up",
            "takeover",
            "status",
            &format!("key add | second {CHEAP}"),
            "key list",
            "key remove | second",
            &format!("key change | {CHEAP}"),
            "key recovery",
        ],
    );
    device.remove("vault/spare");
    outputs.extend(device.outputs("", &["check"]));
    assert_eq!(outputs[4].1[0]["kind"], "file");
    assert_promised(outputs);
}

#[test]
fn the_commands_of_remote_and_cluster_vaults_keep_their_fields() {
    let init = format!("init | --mode remote --capacity 1MiB {CHEAP}");
    let remote = Device::without_vault().outputs("remote ", &[&init, "status"]);
    let alone = Alone::with("--capacity 1MiB");
    let cluster = alone.device.outputs(
        "cluster ",
        &[
            "status",
            "user add | nurse",
            "user list",
            "rule set | nurse key --allow read",
            "user remove | nurse",
        ],
    );
    assert_promised(remote.into_iter().chain(cluster));
}
