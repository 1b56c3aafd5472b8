//! The fuzz targets. Each crate keeps the checks of its own parsers in a module `fuzz`.

/// Gives a parser any bytes, and panics if it breaks a promise. `Some` if it accepted them.
pub type Check = fn(&[u8]) -> Option<()>;

/// Each target, with the checks that its inputs go to. `fuzz/inputs` has a folder for each.
pub const TARGETS: [(&str, &[Check]); 14] = [
    ("anonym", &[caligo_share::fuzz::anonym, caligo_share::fuzz::typed_secret]),
    (
        "argument",
        &[caligo::fuzz::amount, caligo::fuzz::passphrase_file, caligo_share::fuzz::wishes],
    ),
    ("attestation", &[caligo_attest::fuzz::report, caligo_attest::fuzz::certificates]),
    ("bundle", &[caligo::fuzz::bundle]),
    (
        "checkpoint",
        &[
            caligo_split::fuzz::full_checkpoint,
            caligo_split::fuzz::partial_checkpoint,
            caligo_cluster::fuzz::shard_storage,
        ],
    ),
    ("header", &[caligo::fuzz::header]),
    ("letter", &[caligo_share::fuzz::letters]),
    (
        "location",
        &[
            caligo_store::fuzz::location,
            caligo_share::fuzz::location,
            caligo_wire::fuzz::proxy,
            caligo_store::fuzz::aws_profile,
        ],
    ),
    ("log-entry", &[caligo_remote::fuzz::entries]),
    ("redis", &[caligo_redis::fuzz::conversation]),
    (
        "service",
        &[
            caligo_wire::fuzz::socks,
            caligo_store::fuzz::s3_replies,
            caligo_cluster::fuzz::etcd_reply,
        ],
    ),
    ("slot", &[caligo_sync::fuzz::slot]),
    ("tree-node", &[caligo_files::fuzz::node, caligo_files::fuzz::path]),
    (
        "wire",
        &[
            caligo_wire::fuzz::hello,
            caligo_store::fuzz::request,
            caligo_store::fuzz::reply,
            caligo_split::fuzz::request,
            caligo_cluster::fuzz::call,
            caligo_cluster::fuzz::description,
            caligo_share::fuzz::question,
            caligo_share::fuzz::answer,
        ],
    ),
];
