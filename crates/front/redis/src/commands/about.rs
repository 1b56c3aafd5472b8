//! `INFO`, `CONFIG` and `COMMAND`. They tell only what is public: nothing that clients have done.

use super::refused::{NO_ADMINISTRATION, unsupported};
use super::table::{Spec, Verb};
use super::{Answer, subcommand};
use crate::batch::Keyed;
use crate::parser::Request;
use crate::proxy::Shared;
use crate::reply::Reply;

pub const SERVER_NAME: &str = "caligo";
/// The release whose replies these follow. Clients choose their features by it.
pub const REDIS_VERSION: &str = "7.0.0";

pub fn info(shared: &Shared, request: &Request, reply: &mut Reply<'_>) {
    let fields: [(&str, &str, &dyn ToString); 12] = [
        ("Server", "redis_version", &REDIS_VERSION),
        ("Server", "redis_mode", &"standalone"),
        ("Server", "server_name", &SERVER_NAME),
        ("Server", "caligo_version", &env!("CARGO_PKG_VERSION")),
        ("Clients", "connected_clients", &shared.connections()),
        ("Clients", "maxclients", &shared.max_connections),
        // Some clients look at these three before they send anything else.
        ("Persistence", "loading", &0),
        ("Replication", "role", &"master"),
        ("Cluster", "cluster_enabled", &0),
        ("Caligo", "capacity", &shared.backend.capacity()),
        ("Caligo", "longest_value", &shared.longest_value),
        ("Caligo", "most_keys_per_command", &shared.most_steps),
    ];
    let asks_for = |name: &str| (1..request.count()).any(|at| request.says(at, name));
    let wants_all =
        request.count() == 1 || ["all", "default", "everything"].into_iter().any(asks_for);
    let sections: Vec<String> = fields
        .chunk_by(|one, other| one.0 == other.0)
        .filter(|section| wants_all || asks_for(section[0].0))
        .map(|section| {
            let lines = section.iter().map(|it| format!("{}:{}\r\n", it.1, it.2.to_string()));
            format!("# {}\r\n{}", section[0].0, lines.collect::<String>())
        })
        .collect();
    reply.text(&sections.join("\r\n"));
}

pub fn config(shared: &Shared, request: &Request, reply: &mut Reply<'_>) -> Answer {
    let known =
        [("get", 1, usize::MAX), ("set", 0, usize::MAX), ("rewrite", 0, 0), ("resetstat", 0, 0)];
    let name = subcommand("config", request, &known)?;
    if name != "get" {
        return Err(unsupported(&format!("config {name}"), NO_ADMINISTRATION));
    }
    let max_clients = shared.max_connections.to_string();
    let mut settings = vec![
        // redis-benchmark asks for these two. They speak of the files of Redis, not of durability.
        ["save", ""],
        ["appendonly", "no"],
        ["databases", "1"],
        ["maxclients", &max_clients],
        ["maxmemory", "0"],
        ["maxmemory-policy", "noeviction"],
        ["timeout", "0"],
    ];
    settings.retain(|[name, _]| request.words_from(2).any(|it| is_match(it, name.as_bytes())));
    reply.map(settings.len());
    settings.into_iter().for_each(|pair| reply.bulks(pair));
    Ok(())
}

/// A pattern with `*` and `?`. Only the last star is ever retried, so no pattern takes long.
fn is_match(mut pattern: &[u8], mut name: &[u8]) -> bool {
    let mut retry = None;
    loop {
        (pattern, name) = match (pattern, name) {
            ([], []) => return true,
            ([b'*', rest @ ..], _) => *retry.insert((rest, name)),
            ([wanted, rest @ ..], [found, tail @ ..])
                if *wanted == b'?' || wanted.eq_ignore_ascii_case(found) =>
            {
                (rest, tail)
            }
            _ => match retry {
                Some((rest, [_, tail @ ..])) => *retry.insert((rest, tail)),
                _ => return false,
            },
        };
    }
}

pub fn command(request: &Request, reply: &mut Reply<'_>) -> Answer {
    let known = [("count", 0, 0), ("list", 0, 3), ("info", 0, usize::MAX), ("docs", 0, usize::MAX)];
    let name = if request.count() == 1 { "info" } else { subcommand("command", request, &known)? };
    let find = |name| Spec::find(name).filter(|spec| spec.is_listed());
    let specs: Vec<_> = match request.count() {
        ..=2 => Spec::listed().map(Some).collect(),
        _ => request.words_from(2).map(find).collect(),
    };
    match name {
        "count" => reply.count(specs.len()),
        "list" if request.count() > 2 => {
            return Err(unsupported("command list filterby", "the whole list is short"));
        }
        "list" => {
            reply.array(specs.len());
            specs.iter().flatten().for_each(|spec| reply.bulk(spec.name));
        }
        "docs" => {
            reply.map(specs.iter().flatten().count());
            specs.iter().flatten().for_each(|spec| document(spec, reply));
        }
        _ => {
            reply.array(specs.len());
            for spec in specs {
                match spec {
                    Some(spec) => describe(spec, reply),
                    None => reply.null(),
                }
            }
        }
    }
    Ok(())
}

fn document(spec: &Spec, reply: &mut Reply<'_>) {
    let group = match spec.verb {
        Verb::Keyed(Keyed::Delete | Keyed::Exists) => "generic",
        Verb::Keyed(_) => "string",
        Verb::Command | Verb::Config | Verb::Info => "server",
        _ => "connection",
    };
    reply.bulk(spec.name);
    reply.map(2);
    reply.bulks(["summary", spec.summary, "group", group]);
}

fn describe(spec: &Spec, reply: &mut Reply<'_>) {
    // The first key, the last, and the distance between two.
    let (flag, keys) = match spec.verb {
        Verb::Keyed(Keyed::Get) => ("readonly", [1, 1, 1]),
        Verb::Keyed(Keyed::GetMany | Keyed::Exists) => ("readonly", [1, -1, 1]),
        Verb::Keyed(Keyed::Delete) => ("write", [1, -1, 1]),
        Verb::Keyed(Keyed::SetMany) => ("write", [1, -1, 2]),
        Verb::Keyed(_) => ("write", [1, 1, 1]),
        _ if spec.is_for_strangers() => ("no_auth", [0; 3]),
        _ => ("fast", [0; 3]),
    };
    reply.array(10);
    reply.bulk(spec.name);
    reply.integer(spec.arity);
    reply.set(1);
    reply.status(flag);
    keys.into_iter().for_each(|number| reply.integer(number));
    // No categories, tips, key specifications or subcommands.
    (0..4).for_each(|_| reply.set(0));
}
