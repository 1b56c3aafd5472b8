//! In the release build, no branch or address depends on a secret.
//!
//! The product marks every row as undefined when it arrives, and memcheck reports any use of an
//! undefined value that a host could see.

use std::path::{Path, PathBuf};
use std::process::Command;

use caligo_testkit::EtcdServer;
use rustix::process::Signal;

use super::Proxy;
use crate::rig::{Device, PROGRAM, run};
use crate::server::Server;

const LEAKED: i32 = 99;

fn release_build(name: &str) -> PathBuf {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--locked", "-p", "caligo", "-p", "planted-leak"]);
    // Build scripts watch some of these, and would all run again.
    for (name, _) in std::env::vars_os().filter(|(name, _)| {
        name.to_string_lossy().starts_with("CARGO_PKG_") || name == "CARGO_MANIFEST_DIR"
    }) {
        cargo.env_remove(name);
    }
    run(cargo.current_dir(env!("CARGO_MANIFEST_DIR"))).exits(0, "");
    Path::new(PROGRAM).parent().unwrap().with_file_name("release").join(name)
}

fn memcheck(host: &Device, program: &Path, line: &str) -> Command {
    let mut command = host.prepare("valgrind");
    command.args(["--quiet", "--fair-sched=yes", &format!("--error-exitcode={LEAKED}")]);
    command.arg(program).args(line.split_whitespace());
    command
}

#[track_caller]
fn stop_unblamed(host: &Device, node: Server) {
    let code = node.end(Signal::TERM);
    assert_eq!(code, Some(0), "{}", std::fs::read_to_string(host.path("err")).unwrap());
}

/// Every kind of request, of the operator and of a user, in batches large enough to be padded.
fn exercise(device: &Device, name: &str) {
    let password = device.json(&format!("user add {name} --allow read"))["password"]
        .as_str()
        .unwrap()
        .to_owned();
    device.ok(&format!("rule set {name} 1 --allow write"));
    let proxy = Proxy::start(device, &[]);
    let mut client = proxy.connect();
    let command = |at: usize| {
        [
            "SET 1 a".into(),
            format!("SET {at} b"),
            format!("GET {at}"),
            "DEL 1 2".into(),
            "SETNX 1 c".into(),
        ][at % 5]
            .clone()
    };
    assert_eq!(
        client.pipeline((0..1500).map(command))[1495..],
        ["+OK", "+OK", super::NIL, ":1", ":1"]
    );
    assert_eq!(client.call(&format!("AUTH {name} {password}")), "+OK");
    assert!(client.pipeline((0..10).map(command))[6].starts_with("-NOPERM"));
}

const SETTINGS: &str = "--capacity 1920000 --block-size 160 --shards 2";

#[test]
#[ignore = "needs Valgrind, and makes a release build"]
fn one_process_keeps_its_secrets_with_each_kernel_through_logs_and_snapshots() {
    let (program, host, mut device) = (release_build("caligo"), Device::blank(), None::<Device>);
    for kernel in ["avx2", "portable", "avx2"] {
        let mut command =
            memcheck(&host, &program, "serve cluster --data data --listen 127.0.0.1:0");
        command.env("CALIGO_KERNEL", kernel);
        let node = Server::start(&host, command);
        let variables = vec![("CALIGO_VAULT", node.line.clone())];
        let device = device.get_or_insert_with(|| Device::at(variables.clone(), SETTINGS));
        device.variables = variables;
        let status = device.json("status");
        assert_eq!(status["kernel"], kernel);
        exercise(device, &format!("user{}", status["shard_states"][0]["epoch"]));
        stop_unblamed(&host, node);
    }
    assert!(host.path("data/cluster/shard-0/parts").exists());
}

#[test]
#[ignore = "needs Valgrind and etcd, and makes a release build"]
fn separate_nodes_keep_their_secrets() {
    let (program, etcd, shared) = (release_build("caligo"), EtcdServer::start(), Device::blank());
    let nodes = ["balancer", "shard"].map(|role| {
        let (host, [data, key]) = (Device::blank(), ["data", "key"].map(|it| shared.path(it).display().to_string()));
        let line = format!("serve cluster --listen 127.0.0.1:0 --role {role} --etcd {} --data {data} --key-file {key} --lease-time 1m", etcd.socket());
        (Server::start(&host, memcheck(&host, &program, &line)), host)
    });
    exercise(&Device::at(vec![("CALIGO_VAULT", nodes[0].0.line.clone())], SETTINGS), "user");
    nodes.into_iter().for_each(|(node, host)| stop_unblamed(&host, node));
}

#[test]
#[ignore = "needs Valgrind, and makes a release build"]
fn a_planted_branch_or_address_is_caught() {
    let (program, host) = (release_build("planted-leak"), Device::blank());
    for (leak, code, words) in [
        ("none", 0, ""),
        ("branch", LEAKED, "Conditional jump"),
        ("replayed", LEAKED, "Conditional jump"),
        ("address", LEAKED, "Use of uninitialised value"),
    ] {
        run(&mut memcheck(&host, &program, leak)).exits(code, words);
    }
}

/// A masked or indexed access, or a way from a vector to the flags or to an address.
fn is_suspect(instruction: &str) -> bool {
    let (name, operands) = instruction.split_once(' ').unwrap_or((instruction, ""));
    let last = operands.rsplit(',').next().unwrap_or_default().trim();
    let leaves_vector = operands.contains("mm")
        && (last.starts_with("%r") || last.starts_with("%e"))
        && !last.ends_with(')');
    leaves_vector
        || (operands.contains("%k") && operands.contains('('))
        || name.starts_with('k')
        || ["maskmov", "gather", "scatter", "ptest", "comis"].iter().any(|it| name.contains(it))
}

/// Valgrind cannot run AVX-512. This sees its vector code, and not a scalar branch on a choice.
#[test]
#[ignore = "needs objdump, and makes a release build"]
fn the_avx512_kernel_masks_no_access_and_branches_on_no_vector() {
    let listing = run(Command::new("objdump")
        .args(["--disassemble", "--demangle", "--no-show-raw-insn"])
        .arg(release_build("caligo")));
    let is_kernel = |function: &&str| {
        function.lines().next().is_some_and(|it| it.contains("caligo_oblivious::kernel::avx512"))
    };
    let lines = listing.out.split("\n\n").filter(is_kernel).flat_map(str::lines);
    let instructions: Vec<_> = lines.filter_map(|line| Some(line.split_once(":\t")?.1)).collect();
    assert!(instructions.iter().filter(|it| it.contains("%zmm")).count() > 100);
    assert_eq!(Vec::from_iter(instructions.into_iter().filter(|it| is_suspect(it))), [""; 0]);
    assert!(
        [
            "vmovdqu64 %zmm0,(%rax){%k1}",
            "kortestb %k0,%k0",
            "vmovq  %xmm0,%rax",
            "vptest %ymm0,%ymm0"
        ]
        .into_iter()
        .all(is_suspect)
    );
}
