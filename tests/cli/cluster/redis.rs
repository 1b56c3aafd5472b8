//! Redis clients, through the proxy and a real cluster.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use caligo_store::Address;
use caligo_testkit::{Link, RedisServer, redis_mix};

use super::{Alone, NIL, Proxy};
use crate::rig::{below, run};

#[test]
fn a_full_vault_evicts_nothing_and_del_makes_room() {
    let alone = Alone::with("--capacity 1600 --block-size 16 --shards 3");
    let proxy = Proxy::start(&alone.device, &[]);
    let mut client = proxy.connect();
    let replies = client.pipeline((0..150).map(|key| format!("SET {key} v{key}")));
    assert!(
        replies[..100].iter().all(|it| it == "+OK")
            && replies[100..].iter().all(|it| it.starts_with("-OOM")),
        "{replies:?}"
    );
    assert!(client.call("MSET 0 changed new v").starts_with("-OOM"));
    assert_eq!(
        client.pipeline((0..100).map(|key| format!("GET {key}"))),
        Vec::from_iter((0..100).map(|key| format!("v{key}")))
    );
    assert_eq!(
        ["SET 1 again", "DEL 0", "SET new v", "GET 0"].map(|it| client.call(it)),
        ["+OK", ":1", "+OK", NIL]
    );
    assert!(client.call("SET 1 seventeen-letters").starts_with("-ERR"));
    assert_eq!(
        ["SET 2 sixteen-letters!", "GET 2", "GET 1"].map(|it| client.call(it)),
        ["+OK", "sixteen-letters!", "again"]
    );
}

#[test]
fn what_was_acknowledged_survives_kill_9_and_the_proxy_goes_on() {
    let mut alone = Alone::with("--capacity 64k --block-size 16");
    let proxy = Proxy::start(&alone.device, &[]);
    let mut client = proxy.connect();
    for round in 0..5 {
        assert_eq!(client.pipeline((0..500).map(|key| format!("SET {key} {round}"))), ["+OK"; 500]);
        alone.restart("");
        assert_eq!(
            client.pipeline((0..500).map(|key| format!("GET {key}"))),
            vec![round.to_string(); 500]
        );
    }
}

#[test]
fn beyond_loopback_it_needs_a_password() {
    let alone = Alone::with("--capacity 64 --block-size 16");
    alone.device.fails("serve redis --listen 0.0.0.0:0", 2, "password");
    let proxy = Proxy::start(&alone.device, &[("CALIGO_REDIS_PASSWORD", "sesame")]);
    let mut client = proxy.connect();
    assert!(
        client.call("GET a").starts_with("-NOAUTH")
            && client.call("AUTH wrong").starts_with("-WRONGPASS")
    );
    assert_eq!(["AUTH sesame", "GET a"].map(|it| client.call(it)), ["+OK", NIL]);
}

#[test]
fn the_operator_manages_users_and_rules() {
    let mut alone = Alone::with("--capacity 1MiB");
    let operator = alone.device.teammate();
    let [nurse, reader] =
        ["nurse", "reader --allow read"].map(|it| operator.json(&format!("user add {it}")));
    operator.fails("user add nurse", 1, "already");
    operator.fails("user add default", 2, "name");
    operator.fails("rule set nobody key --allow read", 1, "no user");
    operator.ok("rule set nurse chart notes --allow read-write");
    operator.ok("rule set nurse chart --allow read");
    operator.put("file", "text");
    alone.host.remove("data/cluster/users");
    alone.restart("");
    operator.fails("check", 4, "list of users");
    operator.fails("check --repair", 0, "No problems");
    assert_eq!(
        operator.ok("rule show nurse chart notes pay"),
        "read        chart\nread-write  notes\nnone        pay\n"
    );
    assert_eq!(operator.ok("user list"), "none        nurse\nread        reader\n");

    let (shared, own) = (
        Proxy::start(&operator, &[]),
        Proxy::start(&operator, &[("CALIGO_VAULT", nurse["location"].as_str().unwrap())]),
    );
    let (mut logged_in, password) = (shared.connect(), nurse["password"].as_str().unwrap());
    assert_eq!(logged_in.call("MSET chart c pay p"), "+OK");
    assert!(logged_in.call(&format!("AUTH reader {password}")).starts_with("-WRONGPASS"));
    assert_eq!(logged_in.call(&format!("AUTH nurse {password}")), "+OK");
    let mut clients = [logged_in, own.connect()];
    for client in &mut clients {
        assert_eq!(["GET chart", "SET notes n"].map(|it| client.call(it)), ["c", "+OK"]);
        for command in
            ["GET pay", "EXISTS absent", "DEL chart", "MSET notes m chart m", "MGET chart pay"]
        {
            assert!(client.call(command).starts_with("-NOPERM"), "{command}");
        }
        assert_eq!(client.call("GET notes"), "n");
    }

    let mut guest = operator.teammate();
    guest.variables.push(("CALIGO_VAULT", reader["location"].as_str().unwrap().into()));
    guest.assert_holds("file", "text");
    guest.fails("status", 0, "reader");
    for line in ["mkdir new", "user add more", "user list", "rule set reader key --allow write"] {
        guest.fails(line, 3, "");
    }
    run(guest.command("key add --argon2-memory 8MiB").env("CALIGO_NEW_PASSPHRASE", "mine"))
        .exits(3, "operator");

    operator.ok("rule clear nurse chart");
    assert!(clients[0].call("GET chart").starts_with("-NOPERM"));
    operator.ok("user remove nurse");
    assert!(clients.iter_mut().all(|client| client.call("GET notes").starts_with('-')));
    assert!(shared.connect().call(&format!("AUTH nurse {password}")).starts_with("-WRONGPASS"));
}

#[test]
fn one_key_or_many_gives_the_same_bytes_on_the_wire_and_on_disk() {
    let observe = |command: fn(Vec<String>) -> String, key: fn(usize) -> usize, count| {
        let alone = Alone::with("--capacity 1600 --block-size 16 --shards 3");
        let address: Address = alone.device.variables[0].1.parse().unwrap();
        let link = Link::start(([127, 0, 0, 1], address.port()).into(), Duration::ZERO);
        let proxy =
            Proxy::start(&alone.device, &[("CALIGO_VAULT", &link.reroute(&address).secret_line())]);
        let (mut client, before) = (proxy.connect(), [link.bytes_up(), link.bytes_down()]);
        (0..3).for_each(|_| {
            drop(client.call(&command((0..count).map(|at| key(at).to_string()).collect())))
        });
        let mut files = below(&alone.host.path("data/cluster"));
        files.retain(|it| it.is_file() && it.to_string_lossy().contains("shard-"));
        files.sort();
        (
            link.bytes_up() - before[0],
            link.bytes_down() - before[1],
            Vec::from_iter(files.iter().map(|it| it.metadata().unwrap().len())),
        )
    };
    let (exists, set) = (
        |keys: Vec<String>| format!("EXISTS {}", keys.join(" ")),
        |keys: Vec<String>| format!("MSET {} v", keys.join(" value ")),
    );
    let hot = observe(exists, |_| 0, 400);
    assert_eq!(observe(exists, |at| at, 400), hot);
    assert_eq!(observe(set, |_| 0, 400), hot);
    assert_eq!(observe(set, |at| at, 400), hot);
    assert_ne!(observe(exists, |_| 0, 399), hot);
}

fn transcript(socket: SocketAddr, commands: &[u8]) -> Vec<u8> {
    let (tcp, mut replies) = (TcpStream::connect(socket).unwrap(), Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| (&tcp).write_all(commands).unwrap());
        (&tcp).read_to_end(&mut replies).unwrap();
    });
    replies
}

#[test]
#[ignore = "needs Redis"]
fn a_pipelined_mix_gets_the_same_replies_as_from_redis() {
    let (alone, redis) =
        (Alone::with("--capacity 64k --block-size 64 --shards 2"), RedisServer::start());
    let proxy = Proxy::start(&alone.device, &[]);
    for seed in 0..4 {
        let mix = redis_mix(seed, 10_000, 64);
        assert!(
            transcript(proxy.socket(), &mix) == transcript(redis.socket(), &mix),
            "seed {seed}"
        );
    }
}

#[test]
#[ignore = "needs redis-cli, redis-benchmark and Debian's redis-py"]
fn the_usual_clients_work() {
    let alone = Alone::with("--capacity 64k --block-size 64");
    let (proxy, shell) = (Proxy::start(&alone.device, &[]), &alone.device);
    let port = proxy.socket().port();
    shell.sh(&format!("redis-benchmark -p {port} -t set,get,mset -n 2000 -P 20 -r 100 -q"));
    assert_eq!(
        shell.sh(&format!("redis-cli -p {port} set a 1; redis-cli -3 -p {port} get a")),
        "OK\n1\n"
    );
    let python = format!(
        "import redis; print(redis.Redis('127.0.0.1', {port}).pipeline(transaction=False).set('b', 2).mget('a', 'b').execute())"
    );
    assert_eq!(shell.sh(&format!("/usr/bin/python3 -c \"{python}\"")), "[True, [b'1', b'2']]\n");
}
