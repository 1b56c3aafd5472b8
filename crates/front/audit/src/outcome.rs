//! What an audit found, ready to be printed or drawn.

use crate::Trace;

/// What the other side might tell two workloads apart by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aspect {
    /// How large the requests are, and how many bytes move.
    Sizes,
    /// How many requests of each kind there are.
    Counts,
    /// Where they go.
    Addresses,
    /// Whether they go to the same place again.
    Repeats,
    /// When they come.
    Timing,
}

impl Aspect {
    /// As reports and JSON spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sizes => "sizes",
            Self::Counts => "counts",
            Self::Addresses => "addresses",
            Self::Repeats => "repeats",
            Self::Timing => "timing",
        }
    }
}

/// What was found, beside what the mode promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The mode promises to hide it, and no test told the workloads apart.
    Hidden,
    /// The mode promises to hide it, and a test told them apart.
    Leaked,
    /// The mode makes no promise, and a test told them apart.
    ShowsByDesign,
    /// The mode makes no promise, though no test told them apart this time.
    NotPromised,
}

/// One question that was put to the traces.
#[derive(Clone, Debug, PartialEq)]
pub struct Comparison {
    /// The same for each mode, such as "Whether you are working at all".
    pub question: String,
    /// What was compared, such as "doing nothing, against editing many files".
    pub compared: String,
    /// The answer.
    pub verdict: Verdict,
    /// Each aspect that was tested, and whether it told the workloads apart.
    pub aspects: Vec<(Aspect, bool)>,
}

/// One run of one workload, to be drawn.
#[derive(Clone, Debug, PartialEq)]
pub struct Band {
    /// What the user was doing, in a few plain words.
    pub label: String,
    /// What the other side saw.
    pub trace: Trace,
}

/// The audit of one mode.
#[derive(Clone, Debug, PartialEq)]
pub struct Outcome {
    /// Such as "Caligo, remote mode, paced".
    pub title: String,
    /// Who the other side is, such as "the storage provider".
    pub observer: String,
    /// What the mode hides, a sentence each.
    pub hides: Vec<String>,
    /// What it shows by design, a sentence each.
    pub shows: Vec<String>,
    /// How it was tested, a sentence each.
    pub method: Vec<String>,
    /// What these tests cannot show, a sentence each.
    pub cannot_show: Vec<String>,
    /// The questions, in the order in which to show them.
    pub comparisons: Vec<Comparison>,
    /// One run of each workload.
    pub bands: Vec<Band>,
}
