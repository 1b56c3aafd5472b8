//! What the proxy counts. Nothing here tells of commands, keys, hits or lengths.

use caligo_wire::Registry;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;

/// Why a connection or a login was turned away.
#[derive(Clone, Copy)]
pub enum Refusal {
    Connections,
    Password,
    LoginTime,
    Protocol,
    Stuck,
}

const REASONS: [&str; 5] = ["connections", "password", "login_time", "protocol", "stuck"];

pub struct Meters {
    pub connections: Gauge,
    refusals: [Counter; REASONS.len()],
}

impl Meters {
    pub fn new(registry: &mut Registry) -> Self {
        let connections = Gauge::default();
        let refusals = Family::<[(&str, &str); 1], Counter>::default();
        registry.register("redis_connections", "Open connections", connections.clone());
        registry.register("redis_refusals", "Connections and logins turned away", refusals.clone());
        let refusals = REASONS.map(|reason| refusals.get_or_create_owned(&[("reason", reason)]));
        Self { connections, refusals }
    }

    pub fn refuse(&self, refusal: Refusal) {
        self.refusals[refusal as usize].inc();
    }
}
