//! The protocol over pinned TLS, beside the calls of `serve store`.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use caligo_report::{Error, Result, error};
use caligo_store::{Serving, StoreServer};
use caligo_wire::{Address, Client, Frame, Responder, Service, ServiceName};
use prometheus_client::metrics::counter::Counter;

use crate::protocol::Link;
use crate::{Node, Server};

const FOR_CLIENTS: ServiceName = *b"split\0\0\x01";
const FOR_PEERS: ServiceName = *b"pass\0\0\0\x01";

impl Link for Client {
    fn call(&self, request: &[u8], longest: usize, wait: Duration) -> Result<Vec<u8>> {
        let mut frame = Frame::default();
        frame.attach(request);
        Ok(self.call(&frame, wait, |incoming| incoming.rest_of_frame(longest))?)
    }
}

/// A server as its client reaches it. This makes no connection yet.
pub fn connect(address: &Address) -> Server {
    Server {
        name: address.to_string(),
        link: Arc::new(Client::new(address.clone(), FOR_CLIENTS)),
        introduction: address.for_peers().secret_line(),
    }
}

struct Door {
    node: Arc<Node>,
    is_for_peers: bool,
    requests: Counter,
    sent: Counter,
}

impl Service for Door {
    fn name(&self) -> ServiceName {
        if self.is_for_peers { FOR_PEERS } else { FOR_CLIENTS }
    }

    fn is_for_peers(&self) -> bool {
        self.is_for_peers
    }

    fn answer(&self, request: &[u8], responder: &mut Responder<'_>) -> io::Result<()> {
        let reply = if self.is_for_peers {
            self.node.answer_peer(request)
        } else {
            self.node.answer(request)
        };
        self.requests.inc();
        self.sent.inc_by(reply.len() as u64);
        let mut frame = Frame::default();
        frame.attach(reply);
        responder.send(&frame)
    }

    fn stop(&self) {
        self.node.stop();
    }
}

/// Starts one server of one side.
pub fn serve(serving: Serving, listener: TcpListener) -> Result<StoreServer> {
    let dial = |line: &str| -> Result<Arc<dyn Link>> {
        let address = line.parse().map_err(|_: Error| error!(Invalid, "a malformed peer"))?;
        Ok(Arc::new(Client::new(address, FOR_PEERS)))
    };
    serving.start_with(listener, |store, registry| {
        let node = Arc::new(Node::new(store, Box::new(dial)));
        let door = |(who, is_for_peers)| -> Arc<dyn Service> {
            let (requests, sent) = (Counter::default(), Counter::default());
            registry.register(format!("split_{who}_requests"), "Requests", requests.clone());
            registry.register(format!("split_{who}_sent_bytes"), "Bytes of replies", sent.clone());
            Arc::new(Door { node: node.clone(), is_for_peers, requests, sent })
        };
        [("client", false), ("peer", true)].map(door).into()
    })
}
