//! `caligo serve cluster`

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use caligo_cluster::{Etcd, EtcdSettings, NodeKey, NodeSetup, read_certificates};
use caligo_host::{Disk, RealDisk, SystemClock};
use caligo_report::{Context, Progress, Result, error, fail, show_path};
use caligo_store::{FolderStore, Location, Store, check_put_if_absent};
use clap::{Args, ValueEnum, ValueHint};

use super::holding::{folder_for, open_bucket};
use super::listening::{Listening, announce_and_wait, metrics_url};
use crate::cli::arguments;
use crate::cli::session::Session;

const KEY_FILE: &str = "node.key";
const MAX_PEM_LEN: usize = 1 << 20;
const LEASE_SECONDS: std::ops::RangeInclusive<u64> = 2..=3600;

#[derive(Args)]
pub struct Cluster {
    /// A folder, or s3://BUCKET/PREFIX. Every node names the same
    #[arg(long, value_name = "DIR_OR_S3", value_hint = ValueHint::DirPath)]
    data: OsString,
    /// The secret that all nodes share, created for a new cluster. Back it up: nothing opens without it [default for one process on a folder: node.key in it]
    #[arg(long, value_name = "FILE")]
    key_file: Option<PathBuf>,
    /// If the storage is damaged or has gone back, go on from what verifies. Use it for one start
    #[arg(long)]
    accept_loss: bool,
    /// AMD's certificates for this machine, in PEM or DER, if its host supplies none
    #[arg(long, value_name = "FILE")]
    snp_certificates: Vec<PathBuf>,
    #[command(flatten)]
    listening: Listening,
    #[command(flatten)]
    many: Many,
}

#[derive(Args)]
#[command(next_help_heading = "Many machines")]
struct Many {
    /// What this process is [default: one balancer and every shard]
    #[arg(long, value_enum, requires = "etcd")]
    role: Option<Role>,
    /// etcd's members, joined by commas
    #[arg(long, value_name = "URL", value_delimiter = ',', requires = "role")]
    etcd: Vec<String>,
    /// The authority that etcd's certificate must come from, in PEM [default: the system's]
    #[arg(long, value_name = "FILE", requires = "etcd")]
    etcd_ca: Option<PathBuf>,
    /// This node's certificate for etcd, in PEM
    #[arg(long, value_name = "FILE", requires_all = ["etcd", "etcd_key"])]
    etcd_cert: Option<PathBuf>,
    /// The key of that certificate, in PEM
    #[arg(long, value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,
    /// How long a node may be silent before others take its work [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = arguments::time, requires = "etcd")]
    lease_time: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Role {
    /// It takes requests from clients
    Balancer,
    /// It holds its share of the shards
    Shard,
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let bytes = RealDisk.read(path, MAX_PEM_LEN).context(|| show_path(path))?;
    bytes.ok_or_else(|| error!(NotFound, "{} does not exist", show_path(path)))
}

impl Many {
    fn etcd_settings(&self) -> Result<EtcdSettings> {
        let pems = self
            .etcd_cert
            .iter()
            .chain(&self.etcd_key)
            .map(|it| read_file(it))
            .collect::<Result<Vec<_>>>()?;
        Ok(EtcdSettings {
            endpoints: self.etcd.clone(),
            authority: self.etcd_ca.as_deref().map(read_file).transpose()?,
            identity: (!pems.is_empty()).then(|| pems.join(&b'\n')),
        })
    }

    fn role(&self, key: &NodeKey) -> Result<caligo_cluster::Role> {
        let etcd = || Etcd::new(&self.etcd_settings()?, &key.cluster_name()).map(Arc::new);
        Ok(match self.role {
            None => caligo_cluster::Role::Whole,
            Some(Role::Balancer) => caligo_cluster::Role::Balancer(etcd()?),
            Some(Role::Shard) => caligo_cluster::Role::Shards(etcd()?),
        })
    }
}

impl Cluster {
    pub fn run(self, session: &mut Session) -> Result<()> {
        let limits = self.listening.limits()?;
        if self.many.lease_time.is_some_and(|it| !LEASE_SECONDS.contains(&it.as_secs())) {
            fail!(Invalid, "the lease time must be from 2s to 1h");
        }
        // Before anything is created.
        self.many.role(&NodeKey::random())?;
        let certificates = self
            .snp_certificates
            .iter()
            .map(|it| read_certificates(&read_file(it)?).context(|| show_path(it)));
        let certificates = certificates.collect::<Result<Vec<_>>>()?.concat();
        let location = Location::parse(&self.data)?;
        let own_folder = if let (Location::Folder(folder), None) = (&location, self.many.role) {
            Some(folder)
        } else {
            None
        };
        let Some(key_file) = self.key_file.clone().or(own_folder.map(|it| it.join(KEY_FILE)))
        else {
            fail!(
                Invalid,
                "name the node key with --key-file; the first node creates it, and every other needs a copy"
            );
        };
        let (listener, metrics) = self.listening.bind()?;
        let (place, url) = (self.listening.place(&listener)?, metrics_url(metrics.as_ref())?);
        let lock = || {
            caligo_wire::lock_folder(
                &own_folder.cloned().map_or_else(|| folder_for(&location), Ok)?,
            )
        };
        let _lock = self.many.role.is_none().then(lock).transpose()?;
        let store = open_storage(session, &location, own_folder.is_some())?;
        let key = NodeKey::load(&key_file, &*store)?;

        let mut setup = NodeSetup::new(store, key.clone(), self.many.role(&key)?);
        (setup.limits, setup.metrics, setup.certificates) = (limits, metrics, certificates);
        (setup.accepts_loss, setup.measurement) = (self.accept_loss, session.global.measurement);
        (setup.lease_time, setup.progress) =
            (self.many.lease_time.unwrap_or(setup.lease_time), session.terminal.clone());
        let node = setup.start(listener, place)?;
        let key_notice = match self.key_file {
            Some(_) => "Keep it from the host and from the storage, and back it up",
            None => {
                "Whoever reads it and this folder learns the same; --key-file keeps it elsewhere"
            }
        };
        session.terminal.notice(&format!("this node has {}", node.protection()));
        session.terminal.notice(&format!("its key is {}. {key_notice}", show_path(&key_file)));
        match self.many.role {
            // Only balancers connect to it, and they have the key.
            Some(Role::Shard) => announce_and_wait(
                session,
                &node.address().to_string(),
                "serving shards; clients use a balancer's location",
                url,
            ),
            _ => announce_and_wait(
                session,
                &node.address().secret_line(),
                "serving; the location holds the operator's credential, so keep it private",
                url,
            ),
        }
    }
}

fn open_storage(session: &Session, location: &Location, is_alone: bool) -> Result<Arc<dyn Store>> {
    let Location::Folder(folder) = location else {
        let bucket = open_bucket(session, location)?;
        check_put_if_absent(&*bucket)?;
        return Ok(bucket);
    };
    let (blobs, drafts) = (folder.join("cluster"), folder.join("drafts"));
    if is_alone {
        RealDisk.clear_dir(&drafts).context(|| show_path(&drafts))?;
    }
    Ok(Arc::new(
        FolderStore::new(Arc::new(RealDisk), Arc::new(SystemClock), blobs).with_drafts_in(drafts),
    ))
}
