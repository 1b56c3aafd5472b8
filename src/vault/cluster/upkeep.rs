//! The state of a cluster vault, and checking and repairing it.

use caligo_cluster::{About, Cluster, Settings, ShardReport, Upkeep};
use caligo_files::{Files, Space, TreeReport};
use caligo_records::Finding;
use caligo_report::{Error, Result};

use crate::vault::check::{CheckReport, Repair, Repaired};
use crate::vault::{EngineStatus, Status, Vault};

pub struct ClusterStatus {
    pub settings: Settings,
    pub about: About,
    /// Whether the nodes' claims about their hardware were checked.
    pub is_attested: bool,
    pub shards: Vec<Result<ShardReport>>,
    /// Only the operator knows, and only while every shard is up.
    pub keys: Option<u64>,
}

fn findings(cluster: &Cluster, upkeep: Upkeep) -> Result<Vec<Error>> {
    let shards = cluster.connection().inspect(upkeep)?.into_iter();
    Ok(shards
        .flat_map(|shard| shard.map_or_else(|error| vec![error], |report| report.findings))
        .collect())
}

fn may_read(cluster: &Cluster) -> bool {
    cluster.user().is_none_or(|user| user.rights.read)
}

impl Vault {
    pub(in crate::vault) fn cluster_status(&self, settings: Settings) -> Result<Status> {
        let (cluster, capacity) = (self.cluster()?, settings.limits().capacity);
        let (about, shards) =
            (cluster.connection().describe()?, cluster.connection().inspect(Upkeep::Look)?);
        let trouble = shards.iter().find_map(|shard| shard.as_ref().err().cloned());
        let keys = trouble.map_or_else(|| cluster.key_count(), Err);
        let space = keys.clone().and_then(|_| match settings.holds_files() && may_read(&cluster) {
            true => self.files(cluster.clone()).space(),
            false => Ok(Space { capacity, ..Space::default() }),
        });
        let (keys, is_attested) =
            (keys.ok().filter(|_| cluster.user().is_none()), cluster.connection().is_pinned());
        let engine =
            EngineStatus::Cluster(ClusterStatus { settings, about, is_attested, shards, keys });
        Ok(Status {
            location: self.location.clone(),
            capacity,
            space,
            pending_bytes: 0,
            engine,
            warnings: Vec::new(),
        })
    }

    pub(in crate::vault) fn check_cluster(&self, settings: Settings) -> Result<CheckReport> {
        let cluster = self.cluster()?;
        let problems = findings(&cluster, Upkeep::Verify)?;
        let is_down = findings(&cluster, Upkeep::Look)?.into_iter().next();
        let tree = is_down.map_or_else(|| cluster.key_count(), Err).and_then(|_| {
            match settings.holds_files() {
                true => self.reading(Files::check),
                false => Ok(TreeReport::default()),
            }
        });
        self.check_report(
            problems.into_iter().map(|problem| Finding { problem, good_copy: None }).collect(),
            tree,
        )
    }

    pub(in crate::vault) fn repair_cluster(
        &self,
        settings: Settings,
        repair: Repair,
    ) -> Result<Repaired> {
        let (cluster, mut done) = (self.cluster()?, Repaired::default());
        if repair.accept_rollback {
            cluster.memory().forget()?;
            done.steps.push("took the cluster as it is now".into());
        }
        if repair.from_copies {
            done.steps.extend(self.restore_header()?);
            if !findings(&cluster, Upkeep::Verify)?.is_empty()
                && findings(&cluster, Upkeep::Rewrite)?.is_empty()
            {
                done.steps.push("stored every shard afresh, from its node's memory".into());
            }
        }
        if repair.accept_loss && settings.holds_files() {
            self.repair_shared_tree(self.reading(Files::check)?, &mut done)?;
            self.dismiss_writers()?;
        }
        Ok(done)
    }
}
