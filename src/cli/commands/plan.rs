//! `caligo plan`

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use caligo_cluster::Demand;
use caligo_host::{Disk, RealDisk, SystemClock};
use caligo_report::{Context, Progress, Result, about, count, error, show_path, size, span};
use caligo_store::FolderStore;
use clap::{Args, ValueHint};
use serde_json::json;

use crate::cli::arguments;
use crate::cli::session::Session;

/// Measure this machine, and say how many like it a cluster needs
#[derive(Args)]
pub struct Plan {
    /// How many values it holds, such as 2000000 or 2M
    #[arg(long, value_name = "N", value_parser = arguments::quantity)]
    objects: u64,
    /// The longest value
    #[arg(long, value_name = "SIZE", value_parser = arguments::size)]
    object_size: u64,
    /// Requests a second
    #[arg(long, value_name = "N", value_parser = arguments::quantity)]
    throughput: u64,
    /// The most that a request may take on average
    #[arg(long, value_name = "TIME", value_parser = arguments::time)]
    latency: Duration,
    /// A folder on the disk that will hold the logs [default: the one for temporary files]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    data: Option<PathBuf>,
}

impl Plan {
    pub fn run(self, session: &mut Session) -> Result<()> {
        let Self { objects, object_size, throughput, latency, data } = self;
        let demand = Demand { objects, object_size, throughput: throughput as f64, latency };
        let parent = data.unwrap_or_else(std::env::temp_dir);
        let folder = parent.join(format!("caligo-plan-{}", caligo_crypto::unique_name()));
        RealDisk.create_dir(&folder).context(|| show_path(&parent))?;
        session
            .terminal
            .notice("measuring this machine, which should be idle; it takes some seconds");
        let plan = caligo_cluster::Plan::cheapest(
            &demand,
            Arc::new(FolderStore::new(Arc::new(RealDisk), Arc::new(SystemClock), &folder)),
        );
        let _ = std::fs::remove_dir_all(&folder);
        let plan = plan?.ok_or_else(|| error!(TooLarge, "no cluster of machines like this one serves that; allow more latency, or less throughput"))?;

        let (settings, most) = (plan.settings, plan.most_throughput);
        let machines =
            if plan.is_one_process { 1 } else { plan.balancers + u64::from(settings.shards) };
        let init = format!(
            "caligo init --mode cluster --capacity {} --block-size {object_size} --shards {}",
            settings.limits().capacity,
            settings.shards
        );
        let json = json!({
            "machines": machines,
            "balancers": plan.balancers,
            "shards": settings.shards,
            "is_one_process": plan.is_one_process,
            "is_projection": !plan.is_one_process,
            "node_memory_bytes": plan.memory,
            "requests_per_epoch": plan.batch,
            "latency_seconds": plan.latency.as_secs_f64(),
            "most_throughput": most.round(),
            "init": init,
        });
        let (setup, basis) = match plan.is_one_process {
            true => (
                "One process on this machine, with the proxy beside it".into(),
                "Measured on samples. Access control, or storage across a network, adds to it",
            ),
            false => (
                format!(
                    "{} and {}, on {machines} machines like this one",
                    count(plan.balancers, "balancer"),
                    count(settings.shards, "shard")
                ),
                "A projection from samples. It leaves out the delays of the network, etcd and S3,\n         and has no machine to spare for a failure",
            ),
        };
        let text = format!(
            "Set-up   {setup}.\n\
             Memory   {} for a node with one shard.\n\
             Latency  About {} at {} requests a second, in epochs of {}.\n\
             Limit    About {} requests a second, within {}.\n\
             Basis    {basis}.\n\nNext: {init}",
            size(plan.memory),
            span(Duration::from_millis(plan.latency.as_millis().max(1) as u64)),
            throughput,
            about(plan.batch as f64),
            about(most),
            span(latency),
        );
        session.report(json, text)
    }
}
