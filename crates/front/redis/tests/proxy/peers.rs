//! The real Redis as the judge of replies, and its own clients.

use std::io::Write;
use std::net::SocketAddr;
use std::process::{Command, Stdio};
use std::thread;

use caligo_testkit::{RedisServer, redis_mix, seeds};

use crate::rig::{Rig, array, connect, read_all};

/// The replies to `bytes`, which must end the connection, without the one to a first `HELLO`.
fn replies(socket: SocketAddr, protocol: u8, bytes: &[u8]) -> String {
    let mut tcp = connect(socket);
    tcp.write_all(&[format!("HELLO {protocol}\r\n").as_bytes(), bytes].concat()).unwrap();
    let text = read_all(&tcp).escape_ascii().to_string();
    text.split_once(r"modules\r\n*0\r\n").unwrap().1.into()
}

#[track_caller]
fn assert_alike(rig: &Rig, redis: &RedisServer, protocol: u8, bytes: &[u8], what: &str) {
    let [ours, theirs] = [rig.socket, redis.socket()].map(|it| replies(it, protocol, bytes));
    for (at, (ours, theirs)) in ours.split(r"\r\n").zip(theirs.split(r"\r\n")).enumerate() {
        assert_eq!(ours, theirs, "line {at} in RESP{protocol} of {what:.60}");
    }
    assert!(ours == theirs && !ours.is_empty(), "RESP{protocol} of {what:.60}");
}

/// All that the program prints. It must succeed.
fn run(program: &str, rig: &Rig, arguments: &str, input: &str) -> String {
    let mut child = Command::new(program)
        .args(["-h", "127.0.0.1", "-p", &rig.socket.port().to_string()])
        .args(arguments.split_whitespace())
        .env_remove("REDISCLI_AUTH")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap_or_else(|error| panic!("`{program}` must be on PATH: {error}"));
    let mut stdin = child.stdin.take().unwrap();
    let output = thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()).unwrap());
        child.wait_with_output().unwrap()
    });
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{program} {arguments}: {text}");
    text
}

#[test]
#[ignore = "needs Redis"]
fn a_pipelined_mix_gets_the_same_bytes_as_from_redis() {
    for seed in seeds(4) {
        for protocol in [2, 3] {
            let (rig, redis) = (Rig::new(), RedisServer::start());
            let mix = redis_mix(seed, 10_000, rig.memory.longest_value);
            assert_alike(&rig, &redis, protocol, &mix, &format!("seed {seed}"));
        }
    }
}

#[test]
#[ignore = "needs Redis"]
fn mistakes_get_the_same_bytes_as_from_redis() {
    let (rig, redis) = (Rig::new(), RedisServer::start());
    let long = "x".repeat(100);
    let mistakes = [
        "AUTH\nAUTH x\nAUTH default x\nAUTH no no\nAUTH a b c",
        "HELLO x\nHELLO 1\nHELLO 4\nHELLO 3 AUTH a\nHELLO 3 SETNAME\nHELLO 3 AUTH no no",
        "CLIENT\nCLIENT ID 1\nCLIENT GETNAME\nCLIENT SETNAME\nCLIENT SETNAME 'a b'",
        "CLIENT SETNAME a\nCLIENT GETNAME\nCLIENT SETNAME ''\nCLIENT GETNAME",
        "CONFIG\nCONFIG GET\nCONFIG GET save\nCONFIG GET appendonly\nCONFIG GET nosuch",
        "COMMAND COUNT 1\nCOMMAND INFO nosuch\nCOMMAND DOCS nosuch\nINFO nosuch",
        "SELECT -1\nSELECT 00\nSELECT ''\nDISCARD\nRESET 1\nRESET\nGET a\nSET a 1 NX nx\nUNLINK a a",
        r#"ECHO a"b\x41\xz\q\n\b" "#,
        r#"ECHO 'a\'b\n"'"#,
        r#""no\r\nsuch\x00x" "\xff\x00x" ''"#,
        &format!("{long}{long} {long} {long} {long}"),
        "*0\r\n*-1\r\n\r\n",
        "PING\nECHO \"a\"b",
        "PING\n*x\r",
        "PING\n*1\r\n*1\r",
        "PING\n*1\r\n$-1\r",
        "PING\n*1\r\n$536870913\r",
    ];
    for (mistake, protocol) in mistakes.iter().flat_map(|it| [(it, 2), (it, 3)]) {
        assert_alike(&rig, &redis, protocol, format!("{mistake}\nQUIT\n").as_bytes(), mistake);
    }
}

#[test]
#[ignore = "needs Redis"]
fn redis_cli_works() {
    let rig = Rig::locked();
    let cli = |arguments: &str, input: &str| {
        run("redis-cli", &rig, &format!("--no-auth-warning {arguments}"), input)
    };
    assert_eq!(cli("-a secret set a 1", ""), "OK\n");
    assert_eq!(cli("-3 --user reader --pass sesame get a", ""), "1\n");
    assert_eq!(cli("-a secret", "mset b 2 c 3\nmget a c\ndel a b\n"), "OK\n1\n3\n2\n");
    assert!(cli("-3 -a secret info", "").contains("\nserver_name:caligo\r\n"));
    assert!(cli("get a", "").starts_with("NOAUTH"));

    let load: String = (0..20_000).map(|key| array(&["SET", &key.to_string(), "v"])).collect();
    assert!(cli("-a secret --pipe", &load).contains("errors: 0, replies: 20000"));
    assert_eq!(rig.memory.values.lock().len(), 20_001);
}

#[test]
#[ignore = "needs Redis"]
fn redis_benchmark_works_without_a_warning() {
    let rig = Rig::locked();
    for options in ["-c 20", "-c 5 -P 100 -r 1000 -d 160"] {
        let arguments = format!("-a secret -n 2000 -t ping,set,get,mset --csv {options}");
        let report = run("redis-benchmark", &rig, &arguments, "");
        let names: Vec<_> = report.lines().map(|line| line.split(',').next().unwrap()).collect();
        let expected = r#""test" "PING_INLINE" "PING_MBULK" "SET" "GET" "MSET (10 keys)""#;
        assert_eq!(names.join(" "), expected, "{report}");
    }
}
