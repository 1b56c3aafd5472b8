//! An audit's outcomes, for scripts.

use caligo_audit::{Comparison, Outcome, Verdict};
use serde_json::{Map, Value, json};

fn verdict_name(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Hidden => "hidden",
        Verdict::Leaked => "leaked",
        Verdict::ShowsByDesign => "shows_by_design",
        Verdict::NotPromised => "not_promised",
    }
}

/// `ids` name the questions in their order, since the wording may change.
pub fn of(outcome: &Outcome, ids: &[&str]) -> Value {
    let comparison = |(it, id): (&Comparison, _)| {
        let told =
            it.aspects.iter().map(|&(aspect, is_told)| (aspect.name().into(), is_told.into()));
        json!({
            "id": id,
            "question": it.question,
            "compared": it.compared,
            "verdict": verdict_name(it.verdict),
            "told_apart_by": Map::from_iter(told),
        })
    };
    json!({
        "title": outcome.title,
        "observer": outcome.observer,
        "hides": outcome.hides,
        "shows": outcome.shows,
        "method": outcome.method,
        "cannot_show": outcome.cannot_show,
        "comparisons": outcome.comparisons.iter().zip(ids).map(comparison).collect::<Value>(),
    })
}
