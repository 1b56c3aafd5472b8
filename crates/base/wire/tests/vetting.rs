//! A client that vets each connection before it uses it.

use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use caligo_report::{Error, ErrorKind, fail};
use caligo_wire::{
    Client, Frame, Identity, Limits, Registry, Responder, Server, Service, ServiceName,
};
use parking_lot::Mutex;

const NAME: ServiceName = *b"session1";

/// Notes each request, and answers it with the connection's secret.
#[derive(Default)]
struct Telling(Mutex<Vec<Vec<u8>>>);

impl Service for Telling {
    fn name(&self) -> ServiceName {
        NAME
    }

    fn answer(&self, request: &[u8], responder: &mut Responder<'_>) -> io::Result<()> {
        self.0.lock().push(request.into());
        let mut frame = Frame::default();
        frame.push(&responder.session()?);
        responder.send(&frame)
    }
}

#[test]
fn each_connection_is_vetted_with_a_secret_of_its_own_and_a_refused_one_carries_nothing() {
    let (listener, identity, service) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Identity::random(), Arc::<Telling>::default());
    let address = identity.address("127.0.0.1", listener.local_addr().unwrap().port()).unwrap();
    let _server = Server::start(
        listener,
        identity,
        Limits::default(),
        vec![service.clone()],
        &mut Registry::default(),
    )
    .unwrap();
    let vetted = Mutex::new(0);
    let client = Client::new(address, NAME).vetting(b"vet".into(), move |reply, session| {
        assert_eq!(reply, session);
        *vetted.lock() += 1;
        if *vetted.lock() > 2 {
            fail!(NotAllowed, "no more");
        }
        Ok(())
    });
    let mut request = Frame::default();
    request.push(b"work");
    let call = || client.call(&request, Duration::ZERO, |it| it.array::<32>());
    // A reply that is left unread ends its connection.
    let end_connection = || client.call(&request, Duration::ZERO, |_| Ok(())).unwrap_err();

    let first = call().unwrap();
    assert_eq!(call().unwrap(), first);
    end_connection();
    assert_ne!(call().unwrap(), first);
    end_connection();
    assert_eq!(Error::from(call().unwrap_err()).kind(), ErrorKind::NotAllowed);
    assert_eq!(service.0.lock().join(&b' '), b"vet work work work vet work work vet");
}
