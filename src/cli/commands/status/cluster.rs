//! What `caligo status` says of a cluster.

use caligo_cluster::ShardReport;
use caligo_report::{Result, count};
use serde_json::{Value, json};

use super::Rows;
use crate::cli::costs::cluster_json;
use crate::cli::output::merged;
use crate::vault::ClusterStatus;

fn place((host, port): &(String, u16)) -> String {
    caligo_report::escape(format!("{host}:{port}").as_bytes())
}

fn shard_json(shard: &Result<ShardReport>) -> Value {
    match shard {
        Ok(ShardReport { epoch, logged, node, .. }) => {
            json!({ "epoch": epoch, "logged_epochs": logged, "node": node.as_ref().map(|it| place(&it.0)) })
        }
        Err(error) => json!({ "error": error }),
    }
}

fn shard_row((number, shard): (usize, &Result<ShardReport>)) -> (&'static str, String) {
    let state = shard.as_ref().map_or_else(
        ToString::to_string,
        |ShardReport { epoch, logged, node, .. }| {
            let node = node.as_ref().map(|it| format!(", on {}", place(&it.0))).unwrap_or_default();
            format!("at epoch {epoch}, with {logged} in its log{node}")
        },
    );
    ("Shard", format!("{number}: {state}"))
}

pub fn about(
    ClusterStatus { settings, about, is_attested, shards, keys }: &ClusterStatus,
) -> (Value, Rows) {
    let nodes = shards.iter().flatten().filter_map(|shard| shard.node.as_ref());
    let protection = nodes.map(|node| node.1).fold(about.protection, Ord::min);
    let balancers = about.balancers.as_ref().map(|all| Vec::from_iter(all.iter().map(place)));
    let mut json = json!({
        "keys": keys,
        "user": about.user.as_ref().map(|user| &user.name),
        "protection": protection,
        "is_attested": is_attested,
        "kernel": about.kernel,
        "balancers": balancers,
        "shard_states": shards.iter().map(shard_json).collect::<Value>(),
    });
    if let Some(used) = keys
        .map(|keys| keys.saturating_mul(settings.block_size.into()))
        .filter(|_| !settings.holds_files())
    {
        json = merged(
            json,
            json!({ "used_bytes": used, "free_bytes": settings.limits().capacity.saturating_sub(used) }),
        );
    }
    let in_use = keys.map_or_else(|| "an unknown number".into(), |keys| keys.to_string());
    let mut rows = vec![(
        "Keys",
        format!("{in_use} of {}, counting rules and the blocks of files", settings.key_limit()),
    )];
    rows.extend(
        about.user.iter().map(|user| {
            ("User", format!("{:?}, whose usual rights are: {}", user.name, user.rights))
        }),
    );
    rows.push((
        "Nodes",
        match balancers {
            None => "one process".into(),
            Some(all) => format!("{}: {}", count(all.len(), "balancer"), all.join(", ")),
        },
    ));
    rows.extend(shards.iter().enumerate().map(shard_row));
    let trust = if *is_attested {
        "the balancer has attested to the pinned measurement"
    } else {
        "as the nodes say; --measurement checks it"
    };
    rows.push(("Hardware", format!("{protection} ({trust})")));
    (merged(cluster_json(*settings), json), rows)
}
