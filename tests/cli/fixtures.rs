//! What every release has stored still opens. `tests/fixtures/make` shows what each sample holds.
//!
//! Later releases must pass these as they are.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use caligo_testkit::EtcdServer;

use crate::cluster::Proxy;
use crate::rig::{Device, run, wait_until};
use crate::server::Server;

const LATE: &str = "after the last checkpoint\n";

/// A device with the sample `name`, for each set.
fn samples(name: &str) -> Vec<Device> {
    let sets = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")).unwrap();
    let unpack = |set: std::path::PathBuf| {
        let (device, archive) = (Device::without_vault(), set.join(format!("{name}.tar.gz")));
        run(device.prepare("tar").arg("-xpzf").arg(archive)).exits(0, "");
        device
    };
    let samples =
        Vec::from_iter(sets.map(|it| it.unwrap().path()).filter(|it| it.is_dir()).map(unpack));
    assert!(!samples.is_empty());
    samples
}

impl Device {
    fn line_of(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap().trim().into()
    }

    fn serve(&self, arguments: &str) -> Server {
        Server::start(self, self.command(&format!("serve {arguments} --listen 127.0.0.1:0")))
    }

    /// One that has only the recovery key.
    fn newcomer(&self) -> Self {
        let mut newcomer = self.teammate();
        newcomer.secret = Some(self.line_of("recovery-key"));
        newcomer
    }

    #[track_caller]
    fn assert_reads(&self, sample: &Self) {
        self.ok("get /tree restored");
        assert_eq!(self.describe("restored"), sample.describe("tree"));
        assert_eq!(self.describe("restored").len(), 51);
        assert_eq!(self.ok("cat /old --snapshot first"), "only in the snapshot\n");
        self.fails("cat /old", 1, "");
    }

    /// The device that made the sample goes on with it.
    #[track_caller]
    fn assert_goes_on(&self) {
        self.assert_reads(self);
        self.put("new", "by this release");
        self.assert_holds("new", "by this release");
        self.ok("check");
    }

    #[track_caller]
    fn assert_serves_keys(&self) {
        let proxy = Proxy::start(self, &[]);
        let mut client = proxy.connect();
        assert_eq!(client.call("get chart:2"), "denied");
        assert_eq!(client.call(&format!("auth nurse {}", self.line_of("password"))), "+OK");
        assert_eq!(client.call("get chart:1"), "allowed");
        assert!(client.call("get chart:2").starts_with("-NOPERM"));
    }
}

#[test]
fn a_default_vault_opens_by_its_key_file() {
    for mut device in samples("default") {
        device.secret = None;
        device.assert_goes_on();
        // A moved vault's place is noted as a whole path, so no sample can hold it.
        fs::rename(device.path("home/data/vault"), device.path("moved")).unwrap();
        device.write("home/data/location", device.path("moved").to_str().unwrap());
        device.assert_holds("new", "by this release");
    }
}

#[test]
fn a_sync_vault_opens_by_each_key_and_its_writer_publishes_what_was_queued() {
    for device in samples("sync") {
        device.newcomer().assert_reads(&device);
        device.newcomer().fails("cat late", 1, "");
        let mut reader = device.teammate();
        reader.secret = Some("second key".into());
        fs::rename(device.path("reader"), reader.path("home")).unwrap();
        reader.assert_reads(&device);

        let old_folder = device.folder();
        device.assert_goes_on();
        reader.assert_holds("late", LATE);
        assert_eq!(device.status("capacity_bytes"), 384 << 10);
        device.set_folder(&old_folder);
        reader.fails("check", 4, "");
    }
}

#[test]
fn an_epoch_that_a_killed_drip_had_staged_is_published_as_it_is() {
    for device in samples("staged") {
        let state = device.files("home").into_iter();
        let staged = Vec::from_iter(state.filter(|it| it.0.contains("/staged/")).map(|it| it.1));
        let is_published = |slot| device.folder().values().any(|file| file == slot);
        assert!(!staged.is_empty() && !staged.iter().any(is_published));
        device.ok("drip --epochs 1 --drip-time 1ms");
        assert!(staged.iter().all(is_published));
        device.assert_goes_on();
        device.newcomer().assert_holds("late", LATE);
    }
}

#[test]
#[ignore = "needs FUSE"]
fn a_killed_mounts_log_is_replayed() {
    for device in samples("mount") {
        assert!(
            device.files("home").iter().any(|it| it.0.ends_with("mount-log") && !it.1.is_empty())
        );
        let mount = device.mount("");
        assert_eq!(fs::read_to_string(device.path("mnt/late")).unwrap(), LATE);
        assert_eq!(
            device.sh("ls mnt; stat -c %a mnt/edited; cat mnt/edited"),
            "edited\nlate\ntree\n600\n1\n2\n"
        );
        for file in ["mnt/edited", "mnt/tree/blocks"] {
            let mut label = [0; 2000];
            rustix::fs::getxattr(device.path(file), "user.label", &mut label[..]).unwrap();
            assert_eq!(label, [b'x'; 2000]);
        }
        mount.unmount();
        device.assert_goes_on();
    }
}

#[test]
fn a_remote_vault_opens_from_its_servers_folder() {
    for mut device in samples("remote") {
        let server = device.serve("store --data server");
        device.variables.push(("CALIGO_VAULT", server.line.clone()));
        device.newcomer().assert_reads(&device);
        device.assert_goes_on();
    }
}

#[test]
fn a_split_vault_goes_on_from_its_devices_journal() {
    for mut device in samples("split") {
        let servers = ["a", "b"].map(|side| device.serve(&format!("split --data {side}")));
        device.variables.push(("CALIGO_VAULT", format!("{},{}", servers[0].line, servers[1].line)));
        device.assert_holds("late", LATE);
        device.assert_goes_on();
        device.newcomer().assert_reads(&device);
    }
}

#[test]
fn a_split_vault_opens_from_its_checkpoint_alone() {
    for mut device in samples("split") {
        let servers = ["a", "b"].map(|side| device.serve(&format!("split --data {side}")));
        device.variables.push(("CALIGO_VAULT", format!("{},{}", servers[0].line, servers[1].line)));
        let newcomer = device.newcomer();
        newcomer.ok("takeover");
        newcomer.assert_reads(&device);
    }
}

#[test]
fn a_cluster_has_its_files_keys_users_and_rules() {
    for mut device in samples("cluster") {
        let node = device.serve("cluster --data node");
        device.variables.push(("CALIGO_VAULT", node.line.clone()));
        device.assert_goes_on();
        device.assert_serves_keys();
    }
}

#[test]
fn a_shard_goes_on_from_its_snapshot_and_the_log_after_it() {
    for mut device in samples("cluster-snapshot") {
        assert!(device.files("node").keys().any(|name| name.contains("/parts/")));
        let node = device.serve("cluster --data node");
        device.variables.push(("CALIGO_VAULT", node.line.clone()));
        let proxy = Proxy::start(&device, &[]);
        let mut client = proxy.connect();
        assert_eq!([client.call("get early"), client.call("get late")], ["saved", "logged"]);
    }
}

#[test]
#[ignore = "needs etcd"]
fn a_cluster_of_many_goes_on_from_what_etcd_holds() {
    for mut device in samples("cluster-etcd") {
        let etcd = EtcdServer::start();
        for entry in device.line_of("etcd.jsonl").lines() {
            let (mut tcp, mut reply) = (TcpStream::connect(etcd.socket()).unwrap(), String::new());
            write!(
                tcp,
                "POST /v3/kv/put HTTP/1.0\r\nContent-Length: {}\r\n\r\n{entry}",
                entry.len()
            )
            .unwrap();
            tcp.read_to_string(&mut reply).unwrap();
            assert!(reply.contains("200 OK"), "{reply}");
        }
        let flags = format!("cluster --data node --key-file node.key --etcd {}", etcd.socket());
        let [_shards, balancer] =
            ["shard", "balancer"].map(|it| device.serve(&format!("{flags} --role {it}")));
        device.variables.push(("CALIGO_VAULT", balancer.line.clone()));
        device.assert_goes_on();
        device.assert_serves_keys();
    }
}

#[test]
fn a_sharing_service_has_its_accounts_files_and_invitations() {
    for mut device in samples("share") {
        device.secret = None;
        let first = device.serve("share --first --data a");
        let second = device.serve(&format!("share --peer {} --data b", first.line));
        let [mut restored, mut sender, stranger] = [(); 3].map(|()| Device::blank());
        fs::rename(device.path("sender"), sender.path("home")).unwrap();
        sender.variables.push(("CALIGO_PASSPHRASE", "correct horse".into()));
        assert_eq!(sender.json("share status")["proxy"], "socks5://proxy.invalid:9050");
        assert_eq!(sender.json("share status --proxy none")["has_passphrase"], true);
        restored.variables.push(("CALIGO_PASSPHRASE", device.line_of("recovery-key")));
        for (user, command) in [(&device, "join"), (&sender, "join"), (&restored, "restore")] {
            user.ok(&format!("share {command} {}", second.line));
        }
        for user in [&device, &restored] {
            user.ok("share get own own");
            assert_eq!(user.files("own"), device.files("tree/folder"));
            user.ok("share get tips/note note");
            assert_eq!(user.line_of("note"), "a note");
        }
        sender.write("note", "a later note");
        sender.ok("share put note --as note");
        device.ok("share get tips/note note --force");
        assert_eq!(device.line_of("note"), "a later note");

        stranger.ok(&format!(
            "share join {} --invite {}",
            second.line,
            device.line_of("invitation")
        ));
        stranger.write("new", "by this release");
        stranger.ok("share put new");
        stranger.ok(&format!("share send new {} --allow read", device.line_of("anonym")));
        wait_until(|| device.ok("share inbox").contains("tips/new"));
    }
}
