//! `--pace`, and `caligo share drip`.

use caligo_share::ServiceLocation;
use caligo_testkit::SocksServer;
use rustix::process::Signal;
use serde_json::Value;

use super::Trial;
use crate::rig::{Device, Running, wait_until};

const PACE: &str = "--pace 200ms --pace-batch 1";

/// Counts the connections to the service.
pub fn proxy_for(trial: &Trial) -> SocksServer {
    let (proxy, location) = (SocksServer::start(), trial.server.line.parse::<ServiceLocation>());
    for server in location.unwrap().servers() {
        proxy.route(server.host(), server.port(), ([127, 0, 0, 1], server.port()).into());
    }
    proxy
}

fn start_drip(user: &Device, options: &str) -> Running {
    let drip = user.start(&format!("{PACE} share drip --json {options}"));
    wait_until(|| user.json("share status")["pace"]["batch_blocks"] == 1);
    drip
}

#[test]
fn while_a_drip_runs_other_commands_send_nothing_but_its_ticks() {
    let trial = Trial::start();
    let (user, proxy) = (trial.user(), proxy_for(&trial));
    user.fails("share drip", 2, "--pace");
    let drip = start_drip(&user, &format!("--proxy {}", proxy.proxy()));
    wait_until(|| proxy.visits().len() >= 5);

    let anonym = user.anonym("self");
    user.share_put("note", "text");
    user.run(&format!("share send note {anonym} --allow read")).exits(0, "taking turns");
    user.receive("self/note");
    assert_eq!(user.share_get("self/note"), b"text");
    user.run("--pace 1h share ls").exits(0, "every 200ms");
    user.write("large", [0; 3000]);
    user.fails("share put large", 1, "--pace-batch 4");
    user.fails(&format!("share join {}", trial.server.line), 5, "stop it first");
    user.fails(&format!("{PACE} share drip"), 5, "stop it first");

    let ended = drip.end(Signal::TERM).exits(0, "accesses a day");
    let report: Value = serde_json::from_str(&ended.out).unwrap();
    let [ticks, mail] = ["ticks", "mail_ticks"].map(|it| report[it].as_u64().unwrap());
    assert_eq!(proxy.visits().len() as u64, 2 * ticks + mail, "{}", ended.err);
    assert_eq!(report["daily_requests"], 432_000);
    assert!(user.json("share status")["pace"].is_null());
    user.ok("share put large");
}

#[test]
fn a_drip_follows_the_devices_proxy_outlasts_failures_and_leaves_nothing_when_killed() {
    let trial = Trial::start();
    let (user, dead_end, proxy) = (trial.user(), SocksServer::start(), proxy_for(&trial));
    let drip = start_drip(&user, &format!("--proxy {}", dead_end.proxy()));
    wait_until(|| dead_end.visits().len() >= 4);
    user.ok(&format!("share status --proxy {}", proxy.proxy()));
    wait_until(|| proxy.visits().len() >= 6);
    let told = drip.end(Signal::KILL).err;
    assert!(told.contains("a tick failed") && told.contains("get through again"), "{told}");
    assert_eq!(user.run("share ls").exits(0, "").err, "");
}

#[test]
fn a_paced_command_by_itself_is_three_ticks_and_says_what_still_shows() {
    let trial = Trial::start();
    let (user, proxy) = (Device::blank(), proxy_for(&trial));
    user.run(&format!("{PACE} share join {} --proxy {}", trial.server.line, proxy.proxy()))
        .exits(0, "not paced");
    user.write("note", "text");
    let send = format!("send note {} --allow read", user.anonym("self"));
    for command in ["put note", &send, "inbox", "get note copy"] {
        let before = proxy.visits().len();
        user.run(&format!("{PACE} share {command}")).exits(0, "starts and ends").exits(0, "a day");
        assert_eq!(proxy.visits().len() - before, 3 * 2 + 1, "{command}");
    }
    assert_eq!(user.ok("share ls --offline"), "note\nself/note\n");
}
