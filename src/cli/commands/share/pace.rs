//! `caligo share drip`, and what `--pace` tells the user.

use std::time::Duration;

use caligo_report::{Progress, Result, about, count, error, size, span};
use caligo_share::{Plan, Rhythm, Tally};
use clap::Args;
use serde_json::{Value, json};

use super::open;
use crate::cli::session::Session;
use crate::share::{Account, Options};

const STOP_CHECK: Duration = Duration::from_millis(50);

/// With --pace, send dummies until stopped. Other commands take their place, so that the servers see neither when you work nor what you do
#[derive(Args)]
pub struct Drip;

impl Drip {
    pub fn run(self, session: &mut Session, options: Options) -> Result<()> {
        let pace = options.pace.ok_or_else(|| {
            error!(Invalid, "say how often to send, as in `caligo --pace 1m share drip`")
        })?;
        let account = open(session, options)?;
        session.terminal.stop_on_signals()?;
        let (plan, drip) = (account.remembered()?.plan(), account.paced(pace)?);
        let mut json = as_json(drip.rhythm, &plan);
        tell_of_cost(session, drip.rhythm, &plan);
        while !session.terminal.should_stop() && !drip.has_ended() {
            std::thread::sleep(STOP_CHECK);
        }
        let Tally { ticks, mail_ticks, skipped } = drip.stop()?;
        for (key, number) in [("ticks", ticks), ("mail_ticks", mail_ticks), ("skipped", skipped)] {
            json[key] = number.into();
        }
        let sent = count(ticks, "tick");
        session.report(json, format!("Sent {sent}, {mail_ticks} with mail, and skipped {skipped}."))
    }
}

/// Says how a command is paced, if it is. A signal then lets its tick end, as a dummy's would.
pub fn prepare(session: &Session, account: &Account, options: &Options) -> Result<()> {
    let terminal = &session.terminal;
    match (options.drip_rhythm()?, options.pace) {
        (None, None) => return Ok(()),
        (Some(rhythm), _) => {
            let words = in_words(rhythm, &account.remembered()?.plan());
            terminal
                .notice(&format!("taking turns with `caligo share drip`, at its pace: {words}"));
        }
        (None, Some(pace)) => {
            let plan = account.remembered()?.plan();
            tell_of_cost(session, Rhythm::new(&plan, pace.interval, pace.batch), &plan);
            terminal.notice("the servers still see when this command starts and ends; `caligo --pace INTERVAL share drip` hides that too");
        }
    }
    terminal.stop_on_signals()
}

pub fn in_words(rhythm: Rhythm, plan: &Plan) -> String {
    let (blocks, room) = (count(rhythm.class, "block"), size(plan.bytes(rhythm.class)));
    format!("a request of {blocks} ({room}) every {}", span(rhythm.interval))
}

pub fn as_json(rhythm: Rhythm, plan: &Plan) -> Value {
    let cost = rhythm.daily_cost(plan);
    json!({
        "interval_seconds": rhythm.interval.as_secs_f64(),
        "batch_blocks": rhythm.class,
        "daily_requests": cost.requests,
        "daily_upload_bytes": cost.upload_bytes,
        "daily_download_bytes": cost.download_bytes,
        "daily_most_mail_ticks": cost.most_mail_ticks,
        "daily_most_inbox_bytes": cost.most_inbox_bytes,
        "daily_accesses": cost.accesses,
        "daily_least_bytes_between_servers": cost.least_bytes_between_servers,
    })
}

fn tell_of_cost(session: &Session, rhythm: Rhythm, plan: &Plan) {
    let cost = rhythm.daily_cost(plan);
    let lines = [
        format!("sending {}, real or dummy", in_words(rhythm, plan)),
        format!(
            "a day of that is about {} requests, {} up and {} down, and at most {} to fetch the inbox",
            about(cost.requests as f64),
            size(cost.upload_bytes),
            size(cost.download_bytes),
            size(cost.most_inbox_bytes)
        ),
        format!(
            "it costs the servers about {} accesses a day, over {} between them, and up to about {} entries in the inbox",
            about(cost.accesses as f64),
            size(cost.least_bytes_between_servers),
            about(cost.most_mail_ticks as f64)
        ),
    ];
    lines.iter().for_each(|line| session.terminal.notice(line));
}
