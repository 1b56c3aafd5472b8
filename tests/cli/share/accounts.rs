//! Keys, recovery, and the way to the service.

use caligo_share::ServiceLocation;
use caligo_testkit::SocksServer;

use super::Trial;
use crate::rig::{Device, PASSPHRASE};

#[test]
fn a_passphrase_locks_the_key_and_the_recovery_key_restores_everything() {
    let trial = Trial::start();
    let (line, mut old) = (&trial.server.line, Device::without_vault());
    old.fails("share ls", 1, "share join");
    old.fails("share join caligo://nonsense", 2, "whole line");
    let joined = old.json(&format!("share join {line} --argon2-memory 8MiB --argon2-passes 1"));
    let key = joined["recovery_key"].as_str().unwrap();
    old.share_put("diary", "dear diary");
    old.ok(&format!("share send diary {} --allow read", old.anonym("self")));
    old.receive("self/diary");
    assert!(old.ok(&format!("share join {line}")).contains("already"));
    let kept = old.files("home").into_values().flatten().collect::<Vec<_>>();
    for secret in ["diary", key, PASSPHRASE] {
        assert!(!kept.windows(secret.len()).any(|it| it == secret.as_bytes()), "{secret}");
    }
    for (secret, code, words) in [
        (Some("wrong"), 3, "wrong passphrase"),
        (None, 2, "passphrase is needed"),
        (Some(key), 0, "self/diary"),
    ] {
        old.secret = secret.map(String::from);
        old.run("share ls --offline").exits(code, words);
    }

    for command in ["restore", "join"] {
        let mut new = Device::blank();
        new.secret = Some(caligo_crypto::MasterKey::generate().to_recovery_key().to_string());
        new.fails(&format!("share {command} {line}"), 3, "no account");
        new.secret = Some(key.to_lowercase());
        new.ok(&format!("share {command} {line}"));
        new.secret = None;
        assert_eq!(new.ok("share ls"), "diary\nself/diary\n");
        assert_eq!(new.share_get("self/diary"), b"dear diary");
    }

    let mut other = trial.user();
    other.secret = Some(key.into());
    other.fails(&format!("share restore {line}"), 1, "another account");
    other.write("home/data/share/key", caligo_crypto::frame_file(b"caligo share key 2\n", b""));
    other.fails("share ls", 1, "upgrade");
    other.write("home/data/share/key", "cut short");
    other.fails("share ls", 4, "recovery key");
    other.remove("home/data/share/key");
    other.ok(&format!("share restore {line}"));
    assert_eq!(other.json("share status --recovery-key")["recovery_key"], key);
}

#[test]
fn a_proxy_is_kept_to_until_it_is_given_up() {
    let (trial, tor, user) = (Trial::start(), SocksServer::start(), Device::blank());
    let location: ServiceLocation = trial.server.line.parse().unwrap();
    for server in location.servers() {
        tor.route(server.host(), server.port(), ([127, 0, 0, 1], server.port()).into());
    }
    user.ok(&format!("share join {location} --proxy {}", tor.proxy()));
    assert_eq!(tor.visits().len(), 2);
    user.share_put("file", "text");
    assert_eq!(tor.visits().len(), 4);
    user.anonym("offline");
    assert_eq!(tor.visits().len(), 4);

    let dead_end = SocksServer::start();
    user.fails(&format!("share put missing --proxy {}", dead_end.proxy()), 1, "missing");
    user.fails("share ls", 5, "proxy");
    user.fails("share ls --proxy http://127.0.0.1", 2, "socks5");
    assert_eq!(user.ok("share ls --proxy none"), "file\n");
    assert!(user.json("share status")["proxy"].is_null());
    assert_eq!(tor.visits().len(), 4);
}

/// It runs itself again, since a test may not change its own environment.
#[test]
fn the_library_keeps_to_the_proxy_that_the_environment_names() {
    if let Ok(service) = std::env::var("SERVICE_BEHIND_PROXY") {
        caligo::share::Options::new().join(&service, None).unwrap();
        return;
    }
    let (trial, user) = (Trial::start(), Device::blank());
    let (tor, mut program) =
        (super::pace::proxy_for(&trial), user.prepare(std::env::current_exe().unwrap()));
    program.arg("the_library_keeps_to_the_proxy").env("SERVICE_BEHIND_PROXY", &trial.server.line);
    crate::rig::run(program.env("CALIGO_PROXY", tor.proxy().to_string())).exits(0, "1 passed");
    assert_eq!(tor.visits().len(), 2);
}
