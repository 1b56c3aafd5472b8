//! What `init` says of a new vault: its costs, what it hides and what it leaks.

use caligo_report::{count, size, span};
use caligo_store::Location;
use serde_json::{Value, json};

use crate::cli::costs::{Costs, SPLIT_TRAFFIC, cluster_json};
use crate::cli::output::merged;

pub fn about_sync(settings: caligo_sync::Settings) -> (Value, String) {
    let (capacity, daily) =
        (settings.capacity(settings.slots), settings.daily_upload(settings.drip_time));
    let json = json!({
        "mode": "sync",
        "capacity_bytes": capacity,
        "slots": settings.slots,
        "slot_size_bytes": settings.slot_size,
        "block_size_bytes": settings.block_size,
        "drip_rate": settings.drip_rate,
        "drip_time_seconds": settings.drip_time.as_secs_f64(),
        "daily_upload_bytes": daily,
    });
    let text = format!(
        "Space    It stores {}. Its folder grows to at most {}, in {} of {}.\n\
         Traffic  `caligo drip` rewrites {} every {}, which is {} a day.\n\
         Hidden   Contents, names, the number of files, and under a drip which of them change.\n\
         Leaks    The vault's size and settings, and when this device drips. A change made\n         \
         without a drip also shows when it was made, and roughly how large it is.",
        size(capacity),
        size(2 * capacity),
        count(settings.slots, "slot"),
        size(settings.slot_size.into()),
        count(settings.drip_rate, "slot"),
        span(settings.drip_time),
        size(daily),
    );
    (json, text)
}

pub fn about_remote(settings: caligo_remote::Settings, location: &Location) -> (Value, String) {
    let capacity = settings.limits(settings.blocks).capacity;
    let costs = Costs::of(&settings, capacity);
    let json = json!({
        "mode": "remote",
        "capacity_bytes": capacity,
        "block_size_bytes": settings.block_size,
        "period": settings.period,
    });
    let beware = match location {
        Location::Folder(_) => {
            "\nBeware   Every device must use this very folder. Copies that a sync client makes would fork."
        }
        Location::S3 { .. } => {
            "\nBeware   A bucket with versioning keeps, and bills, all that is uploaded."
        }
        Location::Server(_) | Location::Split(_) => "",
    };
    let text = format!(
        "Space    It stores {}, in blocks of {}. The store comes to hold up to {}.\n\
         Traffic  In the long run, {}.\n         A new device first fetches up to {} of the log.\n\
         Requests On S3, {}.\n\
         Hidden   Contents, names, which blocks are accessed, and whether each is read or written.\n\
         Leaks    The vault's size and settings, and who accesses how many blocks when. Those\n         \
         counts can show the kind of a command, and roughly how much it moves.\n         \
         {PACE}{beware}",
        size(capacity),
        size(settings.block_size.into()),
        costs.stored(),
        costs.traffic(),
        costs.cold_start(),
        costs.requests(),
    );
    (merged(json, costs.to_json()), text)
}

const PACE: &str = "`--pace` hides how many and when, at the price of steady traffic.";

pub fn about_split(settings: caligo_split::Settings) -> (Value, String) {
    let capacity = settings.limits().capacity;
    let json = json!({
        "mode": "split",
        "capacity_bytes": capacity,
        "block_size_bytes": settings.block_size,
        "most_stored_bytes": settings.most_stored_bytes(),
    });
    let text = format!(
        "Space    It stores {}, in blocks of {}. The two sides together come to hold up to {}.\n\
         Traffic  In the long run, {SPLIT_TRAFFIC}.\n\
         Hidden   Contents, names, which blocks are accessed, and whether each is read or written.\n\
         Leaks    The vault's size and settings, and how many blocks are accessed when.\n         {PACE}\n\
         Beware   If the two sides share what they see, they learn which blocks you access, though\n         \
         not what those hold. Each side has half of your data, and neither is a backup.",
        size(capacity),
        size(settings.block_size.into()),
        size(settings.most_stored_bytes()),
    );
    (json, text)
}

pub fn about_cluster(settings: caligo_cluster::Settings) -> (Value, String) {
    let memory = caligo_cluster::Shape::new(settings, Default::default()).shard_bytes();
    let json = json!({ "mode": "cluster", "capacity_bytes": settings.limits().capacity, "shard_bytes": memory });
    let text = format!(
        "Space    It stores {} of up to {}{}. It cannot grow.\n\
         Nodes    {} of {} each in memory, and up to three times that in storage.\n\
         Traffic  Each request takes {} each way, and each epoch passes over every shard.\n\
         Hidden   Values, keys, which keys are accessed, and how.\n\
         Leaks    The vault's size and settings, and who sends how many requests when.\n         {PACE}\n\
         Beware   Without SEV-SNP and ciphertext hiding, a node's host can read its memory, and so\n         \
         learn operations and repeats. `caligo status` says which case holds.\n         \
         The data opens only with the nodes' key file too, so back that up.",
        count(settings.key_limit(), "value"),
        size(settings.block_size.into()),
        if settings.holds_files() {
            ", for Redis clients or files"
        } else {
            ", which is too small for files"
        },
        count(settings.shards, "shard"),
        size(memory),
        size(settings.request_len() as u64),
    );
    (merged(json, cluster_json(settings)), text)
}
