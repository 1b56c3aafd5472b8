//! What every server counts.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

use crate::Registry;

/// Why a connection or a request was turned away.
#[derive(Clone, Copy)]
pub enum Refusal {
    Handshake,
    Credential,
    Protocol,
    Connections,
    Frame,
}

const REASONS: [&str; 5] = ["handshake", "credential", "protocol", "connections", "frame"];

pub struct Meters {
    pub connections: Gauge,
    pub received: Counter,
    pub sent: Counter,
    refusals: [Counter; REASONS.len()],
}

impl Meters {
    pub fn new(registry: &mut Registry) -> Self {
        let (connections, received, sent) =
            (Gauge::default(), Counter::default(), Counter::default());
        let refusals = Family::<[(&str, &str); 1], Counter>::default();
        registry.register("connections", "Open connections of clients", connections.clone());
        registry.register("received_bytes", "Bytes of requests", received.clone());
        registry.register("sent_bytes", "Bytes of replies", sent.clone());
        registry.register("refusals", "Connections and requests turned away", refusals.clone());
        let refusals = REASONS.map(|reason| refusals.get_or_create_owned(&[("reason", reason)]));
        Self { connections, received, sent, refusals }
    }

    pub fn refuse(&self, refusal: Refusal) {
        self.refusals[refusal as usize].inc();
    }
}
