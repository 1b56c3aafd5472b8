//! The fuzz targets. Each crate keeps the checks of its own parsers in a module `fuzz`.

/// Gives a parser any bytes, and panics if it breaks a promise. `Some` if it accepted them.
pub type Check = fn(&[u8]) -> Option<()>;

/// Each target, with the checks that its inputs go to. `fuzz/inputs` has a folder for each.
pub const TARGETS: [(&str, &[Check]); 10] = [
    ("anonym", &[caligo_share::fuzz::anonym, caligo_share::fuzz::typed_secret]),
    ("attestation", &[caligo_attest::fuzz::report, caligo_attest::fuzz::certificates]),
    ("bundle", &[caligo::fuzz::bundle]),
    ("header", &[caligo::fuzz::header]),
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
