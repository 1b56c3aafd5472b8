//! What must hold for any bytes that a node or a client is given.

use reqwest::StatusCode;

use crate::etcd::{entries, read_reply};
use crate::node::membership::{read_place, write_place};
use crate::protocol::{Attestation, Call, NodeCall, decode, take_rows};
pub use crate::shard::fuzz::shard_storage;
use crate::{About, Failure, Mark, Shape, ShardReport};

/// A call to a balancer or a shard, with its rows.
pub fn call(input: &[u8]) -> Option<()> {
    let _ = decode::<NodeCall>(input);
    let (call, rest) = decode::<Call>(input).ok()?;
    if let Ok(rows) = take_rows(rest, 2, 16) {
        assert_eq!(rows.bytes(), rest);
    }
    if let Call::Create(settings, vault) = call {
        settings.check().ok()?;
        let shape = Shape::new(settings, vault);
        let slots = shape.segments * shape.segment_slots * settings.shards as usize;
        assert!(slots as u64 >= settings.key_limit() && shape.parts() > 0);
    }
    Some(())
}

/// What a node says of itself.
pub fn description(input: &[u8]) -> Option<()> {
    let _ = decode::<Result<ShardReport, Failure>>(input);
    let _ = decode::<Result<Attestation, Failure>>(input);
    let shape = decode::<Result<About, Failure>>(input).ok()?.0.ok()?.shape?;
    shape.settings.check().ok()?;
    std::hint::black_box(shape.settings.limits());
    assert!(
        shape.settings.max_batch() * shape.settings.request_len()
            < crate::protocol::MAX_MESSAGE_LEN
    );
    Some(())
}

/// A body from etcd. It counts only with a good status, and its refusal cannot control a terminal.
pub fn etcd_reply(input: &[u8]) -> Option<()> {
    let refusal = read_reply(StatusCode::SERVICE_UNAVAILABLE, input).expect_err("a bad status");
    assert!(!refusal.contains(char::is_control));
    for entry in entries(&read_reply(StatusCode::OK, input).ok()?) {
        assert!(!entry.name.contains('/'));
        assert!(Mark::from_bytes(&entry.value).is_none_or(|it| it.to_bytes() == entry.value));
        assert!(
            read_place(&entry.value).is_none_or(|it| read_place(&write_place(&it)) == Some(it))
        );
    }
    Some(())
}
