//! Balancers and shard nodes as processes of their own, with etcd and S3.

use std::net::{SocketAddr, TcpListener};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use caligo_testkit::{Call, Dice, EtcdServer, History, Link, Minio, dice, seeds};
use rand::RngExt;
use rustix::process::Signal;

use super::{NIL, Proxy, page};
use crate::rig::{Device, wait_until};
use crate::server::Server;

const LEASE: Duration = Duration::from_secs(2);

struct Services {
    etcd: EtcdServer,
    minio: Minio,
    secrets: Device,
}

/// A node, all of whose traffic goes through links that can be cut.
struct Member {
    host: Device,
    line: String,
    process: Option<Server>,
    /// To it, to etcd and to S3.
    links: [Link; 3],
}

impl Services {
    fn start() -> Self {
        Self { etcd: EtcdServer::start(), minio: Minio::start(), secrets: Device::blank() }
    }

    fn member(&self, role: &str) -> Member {
        let own: SocketAddr = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let links = [own, self.etcd.socket(), self.minio.socket()]
            .map(|it| Link::start(it, Duration::ZERO));
        let line = format!(
            "serve cluster --role {role} --listen {own} --advertise {} --etcd {} --data {} --key-file {} --lease-time {LEASE:?} --metrics 127.0.0.1:0",
            links[0].socket(),
            links[1].socket(),
            self.minio.location("cluster"),
            self.secrets.path("key").display()
        );
        let mut member = Member { host: Device::blank(), line, process: None, links };
        member.host.variables = self.minio.variables_via(member.links[2].socket());
        member.start("");
        member
    }
}

impl Member {
    fn start(&mut self, flags: &str) {
        self.process = None;
        self.process =
            Some(Server::start(&self.host, self.host.command(&format!("{} {flags}", self.line))));
    }

    fn location(&self) -> &str {
        &self.process.as_ref().unwrap().line
    }

    fn owns(&self, shards: usize) -> bool {
        page(&self.host, "/metrics").contains(&format!("caligo_cluster_shards {shards}\n"))
    }

    fn suffer(&mut self, fault: usize, meanwhile: impl FnOnce()) {
        match fault {
            0 => {
                self.process = None;
                meanwhile();
                self.start("");
            }
            1 => {
                self.process.as_ref().unwrap().signal(Signal::STOP);
                meanwhile();
                self.process.as_ref().unwrap().signal(Signal::CONT);
            }
            _ => {
                let cut = if fault == 2 { &self.links[..] } else { &self.links[fault - 3..][..1] };
                cut.iter().for_each(|link| link.set_down(true));
                meanwhile();
                cut.iter().for_each(|link| link.set_down(false));
            }
        }
    }
}

fn create(balancer: &Member) -> Device {
    Device::at(
        vec![("CALIGO_VAULT", balancer.location().into())],
        "--capacity 160k --block-size 16 --shards 3",
    )
}

/// One command. Keys are used for a while and then left, so that few calls in doubt meet on one.
fn act(client: &mut super::Client, history: &History, dice: &mut Dice, answered: &AtomicU64) {
    let (start, key) = (history.now(), answered.load(SeqCst) / 30 + dice.random_range(0..3));
    let (new, kind) =
        (start as u64, ["GET", "GET", "SET", "SETNX", "DEL"][dice.random_range(0..5)]);
    let reply = client.call(&if kind.starts_with("SET") {
        format!("{kind} {key} {new}")
    } else {
        format!("{kind} {key}")
    });
    let call = match kind {
        "GET" => Call::Get(reply.parse().ok()),
        "SET" => Call::Set(Some(new)),
        "DEL" => Call::Set(None),
        _ => Call::Swap { expected: None, new, won: reply != ":0" },
    };
    if !reply.starts_with('-') {
        answered.fetch_add(1, SeqCst);
        history.note(start, history.now(), [(key, call)]);
    } else if kind != "GET" {
        history.note(start, History::NEVER, [(key, Call::Maybe(call.into()))]);
    }
}

/// Stops the clients, even if the test fails.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
#[ignore = "needs etcd and MinIO"]
fn histories_are_linearizable_while_nodes_are_killed_suspended_and_cut_off() {
    for seed in seeds(1) {
        let services = Services::start();
        let mut members =
            ["balancer", "balancer", "shard", "shard", "shard"].map(|role| services.member(role));
        let device = create(&members[0]);
        wait_until(|| {
            device.json("status")["balancers"].as_array().unwrap().len() == 2
                && members[2..].iter().all(|it| it.owns(1))
        });
        let proxies =
            [0, 1].map(|at| Proxy::start(&device, &[("CALIGO_VAULT", members[at].location())]));
        let (history, answered, is_over) =
            (History::default(), AtomicU64::new(0), AtomicBool::new(false));
        thread::scope(|scope| {
            let _finish = Finish(&is_over);
            for number in 0..4 {
                let (mut client, mut dice) =
                    (proxies[number % 2].connect(), dice(seed * 8 + number as u64));
                let (history, answered, is_over) = (&history, &answered, &is_over);
                scope.spawn(move || {
                    while !is_over.load(SeqCst) {
                        act(&mut client, history, &mut dice, answered);
                    }
                });
            }
            let progress = || {
                let goal = answered.load(SeqCst) + 30;
                wait_until(|| answered.load(SeqCst) > goal);
            };
            let mut dice = dice(seed);
            for fault in 0..6 {
                for member in [dice.random_range(2..5), dice.random_range(0..2)] {
                    wait_until(|| member < 2 || members[member].owns(1));
                    progress();
                    // A node that only balancers cannot reach stays, and both proxies may use a suspended balancer.
                    let is_replaced = if member < 2 { matches!(fault, 0 | 2) } else { fault != 3 };
                    members[member].suffer(fault, || {
                        thread::sleep(LEASE * 3 / 2);
                        if is_replaced {
                            progress();
                        }
                    });
                }
            }
            progress();
        });
        members.iter_mut().for_each(|member| member.process = None);
        members[1..3].iter_mut().for_each(|member| member.start(""));
        let proxy = Proxy::start(&device, &[("CALIGO_VAULT", members[1].location())]);
        let (start, keys) = (history.now(), 0..answered.load(SeqCst) / 30 + 3);
        let values = proxy.connect().pipeline(keys.clone().map(|key| format!("GET {key}")));
        history.note(
            start,
            history.now(),
            keys.zip(values.iter().map(|it| Call::Get((it != NIL).then(|| it.parse().unwrap())))),
        );
        history.assert_linearizable(&format!("seed {seed}"));
    }
}

#[test]
#[ignore = "needs etcd and MinIO"]
fn nodes_join_and_leave_and_a_rolled_back_log_is_refused() {
    let services = Services::start();
    let (balancer, mut first) = (services.member("balancer"), services.member("shard"));
    let device = create(&balancer);
    let proxy = Proxy::start(&device, &[]);
    let mut client = proxy.connect();
    assert_eq!(client.call("MSET a 1 b 2 c 3 d 4"), "+OK");
    assert!(
        first.owns(3)
            && !first.location().contains(balancer.location().rsplit('/').next().unwrap())
    );
    let mut second = services.member("shard");
    wait_until(|| first.owns(2) && second.owns(1));
    first.process.take().unwrap().stop(Signal::TERM);
    assert_eq!(client.call("EXISTS a b c d"), ":4");
    device.fails("check", 0, "No problems");

    second.process.take().unwrap().stop(Signal::TERM);
    let bucket = services.minio.store("cluster");
    let log = bucket.list("shard-1/log").unwrap();
    bucket.delete(&log.last().unwrap().name).unwrap();
    device.fails("status", 5, "no node has shard");
    second.start("");
    assert!(client.call("GET a").contains("rolled back"));
    device.fails("check", 4, "shard-1 was rolled back");
    wait_until(|| page(&second.host, "/health").starts_with("HTTP/1.1 503"));
    second.start("--accept-loss");
    wait_until(|| client.call("EXISTS a b c d") == ":4");

    balancer.links[1].set_down(true);
    wait_until(|| page(&balancer.host, "/health").contains("etcd"));
}

#[test]
#[ignore = "needs etcd and OpenSSL"]
fn etcd_is_reached_with_certificates_on_both_sides() {
    let host = Device::blank();
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    host.sh(&format!(
        "for ca in ca other; do {new} -subj /CN=$ca -keyout $ca.key -out $ca.pem; done
         {new} -subj /CN=node -CA ca.pem -CAkey ca.key -keyout node.key -out node.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    ));
    let flags =
        [("cert-file", "node.pem"), ("key-file", "node.key"), ("trusted-ca-file", "ca.pem")];
    let mut flags =
        flags.map(|(flag, file)| format!("--{flag}={}", host.path(file).display())).to_vec();
    flags.push("--client-cert-auth".into());
    let etcd = EtcdServer::start_with("https", &flags);
    let serve = |flags| {
        format!(
            "serve cluster --listen 127.0.0.1:0 --data data --key-file key --role shard --etcd https://{} {flags}",
            etcd.socket()
        )
    };
    host.fails(&serve("--etcd-ca ca.pem"), 5, "etcd at");
    host.fails(
        &serve("--etcd-ca other.pem --etcd-cert node.pem --etcd-key node.key"),
        5,
        "certificate",
    );
    Server::start(
        &host,
        host.command(&serve("--etcd-ca ca.pem --etcd-cert node.pem --etcd-key node.key")),
    )
    .stop(Signal::TERM);
}
