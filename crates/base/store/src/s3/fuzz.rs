//! What must hold for any replies from S3. They are played back, so no socket is opened.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, LazyLock};

use object_store::ClientOptions;
use object_store::aws::AmazonS3Builder;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService,
};
use parking_lot::Mutex;

use super::S3Store;
use super::transport::{range_len, receive};
use super::trouble::Trouble;
use crate::{Store, check_name};

#[derive(Clone, Debug, Default)]
struct Playback(Arc<Mutex<VecDeque<http::Response<Vec<u8>>>>>);

#[async_trait::async_trait]
impl HttpService for Playback {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let reply = self.0.lock().pop_front().ok_or(Trouble::Stalled)?;
        Ok(receive(reply.into(), range_len(request.headers())).await?)
    }
}

impl HttpConnector for Playback {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

static RIG: LazyLock<(Playback, S3Store)> = LazyLock::new(|| {
    let playback = Playback::default();
    let builder = AmazonS3Builder::new()
        .with_access_key_id("id")
        .with_secret_access_key("secret")
        .with_skip_signature(true)
        .with_http_connector(playback.clone());
    (playback, S3Store::build("bucket", "vault", builder).expect("sound settings"))
});

/// A status, lines of `NAME:VALUE`, an empty line and a body.
fn parse(text: &[u8]) -> Option<http::Response<Vec<u8>>> {
    let (head, body) = text.split_at(text.windows(2).position(|it| it == b"\n\n")?);
    let mut lines = head.split(|it| *it == b'\n');
    let mut reply = http::Response::builder().status(lines.next()?);
    for line in lines {
        let (name, value) = line.split_at(line.iter().position(|it| *it == b':')?);
        reply = reply.header(name, &value[1..]);
    }
    reply.body(body[2..].into()).ok()
}

fn answered<T>(input: &[u8], call: impl FnOnce(&S3Store) -> io::Result<T>) -> Option<T> {
    let (playback, store) = &*RIG;
    *playback.0.lock() = input.split(|it| *it == 0).map(parse).collect::<Option<_>>()?;
    call(store).inspect_err(|error| assert!(!error.to_string().contains(char::is_control))).ok()
}

/// Replies with a zero between them, to one call of each kind. A read gives no more than was asked
/// for, a listing stays in its folder, and a refusal cannot control a terminal.
pub fn s3_replies(input: &[u8]) -> Option<()> {
    answered(input, |store| store.put_if_absent("one", b""));
    answered(input, |store| store.delete_many(&["one", "two"]));
    answered(input, |store| store.read("one", 4..u64::MAX));
    let blob = answered(input, |store| store.read("one", 4..8));
    assert!(blob.iter().flatten().all(|it| it.len() <= 4));
    let listing = answered(input, |store| store.list("log"));
    for blob in listing.iter().flatten() {
        assert!(blob.name.starts_with("log/") && check_name(&blob.name).is_ok());
    }
    blob.map(drop).or(listing.map(drop))
}
