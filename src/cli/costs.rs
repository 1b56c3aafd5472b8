//! What a vault across a network costs, as `init`, `status` and `grow` tell it.

use caligo_remote::{Estimate, Settings};
use caligo_report::{about, size};
use serde_json::{Value, json};

const GIB: f64 = (1u64 << 30) as f64;

pub const SPLIT_TRAFFIC: &str =
    "each GiB read, written or deleted moves about 1.1 GiB down and 1.3 GiB up";

pub struct Costs(Estimate);

pub fn cluster_json(settings: caligo_cluster::Settings) -> Value {
    json!({
        "block_size_bytes": settings.block_size,
        "most_keys": settings.key_limit(),
        "shards": settings.shards,
        "request_bytes": settings.request_len(),
    })
}

impl Costs {
    pub fn of(settings: &Settings, capacity: u64) -> Self {
        Self(Estimate::of(settings, capacity / u64::from(settings.block_size)))
    }

    pub fn stored(&self) -> String {
        size(self.0.stored_bytes)
    }

    pub fn traffic(&self) -> String {
        let (down, up) = (about(self.0.download), about(self.0.upload));
        format!("each GiB read, written or deleted moves about {down} GiB down and {up} GiB up")
    }

    pub fn requests(&self) -> String {
        let (gets, puts) = (about(self.0.gets_per_gib), about(self.0.puts_per_gib));
        format!("each GiB takes about {gets} GETs, and {puts} PUTs and LISTs")
    }

    pub fn cold_start(&self) -> String {
        size(self.0.cold_bytes)
    }

    pub fn to_json(&self) -> Value {
        let Estimate { download, upload, gets_per_gib, puts_per_gib, stored_bytes, .. } = self.0;
        json!({
            "most_stored_bytes": stored_bytes,
            "download_bytes_per_gib": (download * GIB) as u64,
            "upload_bytes_per_gib": (upload * GIB) as u64,
            "get_requests_per_gib": gets_per_gib as u64,
            "put_requests_per_gib": puts_per_gib as u64,
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn estimates_are_rounded_and_grouped() {
        assert_eq!(
            [0.4, 7.5, 23.4, 5678.0, 412_345.0].map(super::about),
            ["0", "8", "23", "5,700", "410,000"]
        );
    }
}
