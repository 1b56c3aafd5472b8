//! An audit's outcomes, in words.

use caligo_audit::{Comparison, Outcome, Verdict};

const WIDTH: usize = 100;

/// `text` after `lead`, with later lines indented as far.
pub fn wrapped(lead: &str, text: &str) -> String {
    let mut lines = vec![lead.to_owned()];
    for word in text.split(' ') {
        match lines.last_mut().expect("there is a first") {
            line if line.len() == lead.len() => line.push_str(word),
            line if line.len() + word.len() < WIDTH => line.extend([" ", word]),
            _ => lines.push(format!("{:1$}{word}", "", lead.len())),
        }
    }
    lines.join("\n") + "\n"
}

fn answer(comparison: &Comparison, is_control: bool) -> String {
    let told = comparison.aspects.iter().filter(|(_, is_told)| *is_told);
    let by = Vec::from_iter(told.map(|(aspect, _)| aspect.name())).join(", ");
    match comparison.verdict {
        Verdict::Hidden if is_control => "no test told them apart".into(),
        Verdict::Hidden => "hidden: no test told them apart".into(),
        Verdict::Leaked if is_control => format!("leaks: can be told apart by {by}"),
        Verdict::Leaked => format!("LEAKS: can be told apart by {by}"),
        Verdict::ShowsByDesign => format!("shows by design: can be told apart by {by}"),
        Verdict::NotPromised => "not promised, though no test told them apart this time".into(),
    }
}

fn summary(own: &Outcome, is_control: bool) -> String {
    let [hidden, leaked, shown] = [Verdict::Hidden, Verdict::Leaked, Verdict::ShowsByDesign]
        .map(|verdict| own.comparisons.iter().filter(|it| it.verdict == verdict).count());
    let all = own.comparisons.len();
    match leaked {
        _ if is_control => format!("It gave away {leaked} of these {all} things."),
        0 if shown == 0 => {
            format!("No test found a leak in the {hidden} things that it claims to hide.")
        }
        0 => format!(
            "No test found a leak in the {hidden} things that it claims to hide. Another {shown} showed, by design."
        ),
        _ => format!(
            "It gave away {leaked} of the {} things that it claims to hide.",
            hidden + leaked
        ),
    }
}

/// The control comes first, and may be alone.
pub fn of(outcomes: &[Outcome]) -> String {
    let (control, own, is_alone) =
        (&outcomes[0], &outcomes[outcomes.len() - 1], outcomes.len() == 1);
    let mut text = format!("{}, as seen by {}\n", own.title, own.observer);
    for (comparison, plain) in own.comparisons.iter().zip(&control.comparisons) {
        text += &format!(
            "\n{}\n{}",
            comparison.question,
            wrapped("  Compared  ", &comparison.compared)
        );
        if !is_alone {
            text += &wrapped("  Caligo    ", &answer(comparison, false));
        }
        text += &wrapped("  Ordinary  ", &answer(plain, true));
    }
    for (heading, sentences) in [
        ("It hides", &own.hides),
        ("It shows, by design", &own.shows),
        ("How it was tested", &own.method),
        ("These tests cannot show", &own.cannot_show),
    ] {
        text += &format!("\n{heading}\n");
        text.extend(sentences.iter().map(|it| wrapped("  - ", it)));
    }
    text + "\n" + &wrapped("Result: ", &summary(own, is_alone))
}
