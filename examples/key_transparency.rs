//! Alice looks up Bob's public key in a transparency log, and the log does not learn whose key she
//! wanted. This is the application of section 8.2 of "Snoopy: Surpassing the Scalability Bottleneck
//! of Oblivious Storage".
//!
//! Run it with `cargo run --release --example key_transparency [USERS]`. It starts a cluster of its
//! own, in memory and on loopback. Your application would make the same requests with `MGET`: the
//! `caligo_*` crates that start the cluster here promise no API.

use std::error::Error;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Instant;

use aws_lc_rs::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use caligo_cluster::{
    Action, Cluster, Connection, Memory, NodeKey, NodeSetup, Reply, Request, Role, Settings,
};
use caligo_crypto::{MasterKey, checksum, random};
use caligo_store::MemoryStore;

type Hash = [u8; 32];
type Outcome<T> = Result<T, Box<dyn Error>>;

/// Public, and the same for everyone, so it needs no oblivious request.
struct SignedRoot {
    users: usize,
    root: Hash,
    signature: Vec<u8>,
}

fn statement(users: usize, root: Hash) -> Vec<u8> {
    [&(users as u64).to_le_bytes()[..], &root].concat()
}

fn leaf(user: usize, key: &[u8]) -> Hash {
    checksum(&[&[0][..], &(user as u64).to_le_bytes(), key].concat())
}

fn parent(left: &[u8], right: &[u8]) -> Hash {
    checksum(&[&[1], left, right].concat())
}

fn store(cluster: &Cluster, entries: &[(String, Hash)]) -> Outcome<()> {
    for entries in entries.chunks(cluster.settings().max_batch()) {
        let writes = entries.iter().map(|(name, value)| Request {
            id: cluster.id(name.as_bytes()),
            action: Action::Write(value),
            joins_previous: false,
        });
        if cluster.run(&Vec::from_iter(writes))?.contains(&Reply::Full) {
            return Err("the cluster is full".into());
        }
    }
    Ok(())
}

/// Stores each key and each node of their Merkle tree. Node n has the children 2n and 2n + 1.
fn publish(cluster: &Cluster, keys: &[Hash], log: &Ed25519KeyPair) -> Outcome<SignedRoot> {
    let users = keys.len();
    let mut tree = vec![[0; 32]; users];
    tree.extend(keys.iter().enumerate().map(|(user, key)| leaf(user, key)));
    (1..users).rev().for_each(|node| tree[node] = parent(&tree[2 * node], &tree[2 * node + 1]));
    let nodes = (2..2 * users).map(|node| (format!("node {node}"), tree[node]));
    store(
        cluster,
        &Vec::from_iter((0..users).map(|user| (format!("key {user}"), keys[user])).chain(nodes)),
    )?;
    Ok(SignedRoot {
        users,
        root: tree[1],
        signature: log.sign(&statement(users, tree[1])).as_ref().into(),
    })
}

/// Fetches a key and its proof in one epoch, with log2(users) + 1 requests. `None` if they do not verify.
fn look_up(cluster: &Cluster, user: usize, signed: &SignedRoot) -> Outcome<Option<Vec<u8>>> {
    let path: Vec<_> =
        (0..signed.users.ilog2()).map(|level| (signed.users + user) >> level).collect();
    let names = std::iter::once(format!("key {user}"))
        .chain(path.iter().map(|node| format!("node {}", node ^ 1)));
    let reads = names.map(|name| Request {
        id: cluster.id(name.as_bytes()),
        action: Action::Read,
        joins_previous: false,
    });
    let mut values = cluster.run(&Vec::from_iter(reads))?.into_iter().map(|reply| match reply {
        Reply::Done { value, .. } => value,
        _ => Vec::new(),
    });
    let key = values.next().unwrap_or_default();
    let climb = |own: Hash, (node, sibling): (&usize, Vec<u8>)| {
        if node % 2 == 0 { parent(&own, &sibling) } else { parent(&sibling, &own) }
    };
    Ok((path.iter().zip(values).fold(leaf(user, &key), climb) == signed.root).then_some(key))
}

fn main() -> Outcome<()> {
    let users: usize = std::env::args().nth(1).map_or(Ok(4096), |text| text.parse())?;
    let users = users.max(2).checked_next_power_of_two().ok_or("too many users")?;
    let settings = Settings { block_size: 32, blocks: (users as u64).saturating_mul(3), shards: 1 };
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let place = ("127.0.0.1".into(), listener.local_addr()?.port());
    let node = NodeSetup::new(Arc::new(MemoryStore::default()), NodeKey::random(), Role::Whole)
        .start(listener, place)?;
    let (connection, master, vault) = (
        Connection::new(node.address().clone(), None, Default::default()),
        MasterKey::generate(),
        random(),
    );
    connection.create(settings, vault)?;
    let cluster =
        Cluster::open(connection, &master, (settings, vault), Memory::new(None, &master))?;

    let (log, keys) = (Ed25519KeyPair::generate()?, Vec::from_iter((0..users).map(|_| random())));
    let signed = publish(&cluster, &keys, &log)?;
    println!("The log has published the keys of {users} users.");

    let (bob, start) = (users / 3, Instant::now());
    UnparsedPublicKey::new(&ED25519, log.public_key())
        .verify(&statement(signed.users, signed.root), &signed.signature)?;
    assert_eq!(look_up(&cluster, bob, &signed)?, Some(keys[bob].to_vec()));
    println!(
        "Alice got Bob's key and its proof with {} requests, in {:.0?}.",
        users.ilog2() + 1,
        start.elapsed()
    );

    store(&cluster, &[(format!("key {bob}"), random())])?;
    assert_eq!(look_up(&cluster, bob, &signed)?, None);
    println!("The log swapped Bob's key for another, and Alice noticed.");
    Ok(())
}
