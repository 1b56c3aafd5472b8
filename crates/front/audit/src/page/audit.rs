//! The report of an audit: a column for each mode, and a row for each workload and question.

use caligo_report::count;

use super::html::{Html, bullets, document, html, prose};
use super::picture::{Scale, legend};
use crate::words::{capital, list};
use crate::{Comparison, Outcome, Verdict};

/// Sets the outcomes side by side, in their order. The control should come first.
pub fn page(outcomes: &[Outcome]) -> String {
    let observer = outcomes.last().map_or("the other side", |it| &it.observer);
    let body = html!(
        r#"<p class="lead">Encryption hides what your files say, but not what you do with them. Each row is a different activity, as {} saw it. <strong>If you can tell the activity from its picture, so can they.</strong></p>
<main style="--columns:{}">
{}{}{}{}</main>
"#,
        observer,
        outcomes.len().max(1),
        pictures(outcomes),
        verdicts(outcomes),
        promises(outcomes),
        small_print(outcomes),
    );
    document("What the other side sees", body)
}

fn row(cells: impl Iterator<Item = Html>) -> Html {
    html!("<div class=\"row\">{}</div>\n", Html::from_iter(cells))
}

/// Sets the first item of each outcome in one row, and so on. `cell` is told its column.
///
/// A row is headed by its first item. Any other that would have another heading says so itself.
fn rows<T>(
    outcomes: &[Outcome],
    items: fn(&Outcome) -> &[T],
    heading: fn(&T) -> Html,
    cell: impl Fn(usize, &T) -> Html,
) -> Html {
    let line = |number: usize| {
        let items = Vec::from_iter(outcomes.iter().map(|it| items(it).get(number)));
        let first = heading(items.iter().flatten().next()?);
        let cells = items.iter().enumerate().map(|(column, item)| match item {
            Some(item) if heading(item) == first => cell(column, item),
            Some(item) => {
                html!(r#"<div><p class="own">{}</p>{}</div>"#, heading(item), cell(column, item))
            }
            None => html!(r#"<p class="absent">Not tested</p>"#),
        });
        Some(html!(r#"<div class="activity"><h3>{}</h3>{}</div>"#, first, row(cells)))
    };
    (0..).map_while(line).collect()
}

fn pictures(outcomes: &[Outcome]) -> Html {
    let scales = Vec::from_iter(
        outcomes.iter().map(|it| Scale::of(it.bands.iter().map(|band| &band.trace))),
    );
    let rows = rows(
        outcomes,
        |it| &it.bands,
        |band| prose(capital(&band.label)),
        |column, band| {
            html!(
                r#"<div class="{}">{}</div>"#,
                look(summary(&outcomes[column]).0).0,
                scales[column].picture(&band.trace)
            )
        },
    );
    html!(
        r#"<section><div class="activity heads"><p>What you do</p>{}</div>
{}{}<p class="note">A mark is a touch of storage, and its height says where. A level line is one place, touched again and again. What is the same for every activity, or varies only by chance, tells nothing. A darker mark stands for more touches. The bars show how much data moved, on a square-root scale. The pictures in a column share their scales, and each shows one run. The verdicts come from the tests, which use all the runs.</p></section>
"#,
        row(outcomes.iter().map(headline)),
        rows,
        legend(outcomes.iter().flat_map(|it| &it.bands).map(|band| &band.trace), "other request"),
    )
}

fn summary(outcome: &Outcome) -> (Verdict, String) {
    let with = |verdict| outcome.comparisons.iter().filter(|it| it.verdict == verdict).count();
    let all = outcome.comparisons.len();
    let (hidden, shown) =
        (with(Verdict::Hidden), with(Verdict::Leaked) + with(Verdict::ShowsByDesign));
    let tested = format!("of {} tested", count(all, "thing"));
    match () {
        () if all == 0 => (Verdict::NotPromised, "Nothing was tested".into()),
        () if hidden == all => (Verdict::Hidden, format!("Hides {hidden} {tested}")),
        () if with(Verdict::Leaked) > 0 || shown == all => {
            (Verdict::Leaked, format!("Gives away {shown} {tested}"))
        }
        () if shown == 0 => (
            Verdict::NotPromised,
            format!("Hides {hidden} {tested}, and does not promise the rest"),
        ),
        () => (
            Verdict::ShowsByDesign,
            format!("Hides {hidden} {tested}, and shows {shown} by design"),
        ),
    }
}

fn headline(outcome: &Outcome) -> Html {
    let (verdict, words) = summary(outcome);
    let (class, sign, _) = look(verdict);
    html!(
        r#"<div class="verdict {}"><h2>{}</h2><b><i aria-hidden="true">{}</i>{}</b></div>"#,
        class,
        capital(&outcome.title),
        sign,
        words
    )
}

/// A class, a sign and words, so that no verdict rests on its colour.
fn look(verdict: Verdict) -> (&'static str, char, &'static str) {
    match verdict {
        Verdict::Hidden => ("hidden", '✓', "Hidden"),
        Verdict::Leaked => ("leaked", '✕', "Leaks"),
        Verdict::ShowsByDesign => ("shows", '!', "Shows, by design"),
        Verdict::NotPromised => ("unpromised", '?', "Not promised"),
    }
}

fn verdicts(outcomes: &[Outcome]) -> Html {
    let heading = |it: &Comparison| {
        html!("{}<small>{}</small>", prose(capital(&it.question)), prose(capital(&it.compared)))
    };
    let rows = rows(outcomes, |it| &it.comparisons, heading, |_, it| verdict(it));
    html!(
        r#"<section class="questions"><h2>What the tests could find out</h2><div class="activity heads">{}</div>
{}</section>
"#,
        row(outcomes.iter().map(|it| html!("<h3>{}</h3>", capital(&it.title)))),
        rows,
    )
}

fn verdict(comparison: &Comparison) -> Html {
    let aspects = |wanted| {
        let found = comparison.aspects.iter().filter(|(_, has_told)| *has_told == wanted);
        list(&Vec::from_iter(found.map(|(aspect, _)| aspect.name())))
    };
    let sentences = [("Told apart by", aspects(true)), ("No difference found in", aspects(false))];
    let sentences = sentences
        .iter()
        .filter(|it| !it.1.is_empty())
        .map(|(start, aspects)| html!("{} {}. ", start, aspects));
    let warning =
        if comparison.verdict == Verdict::NotPromised { "Do not rely on that." } else { "" };
    let (class, sign, words) = look(comparison.verdict);
    html!(
        r#"<div class="verdict {}"><b><i aria-hidden="true">{}</i>{}</b><p>{}{}</p></div>"#,
        class,
        sign,
        words,
        Html::from_iter(sentences),
        warning
    )
}

fn promises(outcomes: &[Outcome]) -> Html {
    let column = |outcome: &Outcome| {
        html!(
            "<div><h3>{}</h3><p class=\"note\">From {}</p>{}{}</div>",
            capital(&outcome.title),
            outcome.observer,
            bullets(html!("<h4>It is meant to hide</h4>"), outcome.hides.iter().map(prose)),
            bullets(html!("<h4>It shows by design</h4>"), outcome.shows.iter().map(prose)),
        )
    };
    html!(
        "<section class=\"prose\"><h2>What is hidden, and what is not</h2>{}</section>\n",
        row(outcomes.iter().map(column))
    )
}

/// What holds for all the outcomes is said once.
fn small_print(outcomes: &[Outcome]) -> Html {
    let section = |heading: &str, sentences: fn(&Outcome) -> &[String]| {
        let is_common =
            |sentence: &String| outcomes.iter().all(|it| sentences(it).contains(sentence));
        let of = |outcome, wanted| {
            Vec::from_iter(
                sentences(outcome).iter().filter(|it| is_common(it) == wanted).map(prose),
            )
        };
        let common = outcomes.first().map(|it| bullets(Html::default(), of(it, true)));
        let own = outcomes
            .iter()
            .map(|it| bullets(html!("<h4>{}</h4>", capital(&it.title)), of(it, false)));
        html!(
            "<section><h2>{}</h2>{}</section>\n",
            heading,
            Html::from_iter(common.into_iter().chain(own))
        )
    };
    html!(
        "{}{}",
        section("How it was tested", |it| &it.method),
        section("What these tests cannot show", |it| &it.cannot_show)
    )
}
