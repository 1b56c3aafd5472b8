//! What a balancer counts. Its host could count all of it too.

use std::sync::atomic::AtomicU64;

use caligo_wire::Registry;
use prometheus_client::metrics::counter::Counter;

/// Clones share their counts.
#[derive(Clone, Default)]
pub struct EpochMeters {
    pub(crate) epochs: Counter,
    pub(crate) failed_epochs: Counter,
    pub(crate) requests: Counter,
    pub(crate) batch_rows: Counter,
    pub(crate) busy_seconds: Counter<f64, AtomicU64>,
}

impl EpochMeters {
    pub(crate) fn new(registry: &mut Registry) -> Self {
        let (meters, registry) = (Self::default(), registry.sub_registry_with_prefix("cluster"));
        registry.register("epochs", "Epochs that were answered", meters.epochs.clone());
        registry.register("failed_epochs", "Epochs that were not", meters.failed_epochs.clone());
        registry.register("requests", "Requests that were answered", meters.requests.clone());
        registry.register(
            "batch_rows",
            "Rows sent to shards, with dummies",
            meters.batch_rows.clone(),
        );
        registry.register("busy_seconds", "Time spent in epochs", meters.busy_seconds.clone());
        meters
    }
}
