//! The steps that build a level, and the positions that owe them.

use std::ops::Range;
use std::sync::Arc;

use caligo_store::numbered;

use crate::level::{Level, Object};
use crate::log::period::Closed;
use crate::log::{CHECKPOINTS, Log};
use crate::{Position, Settings};

/// In this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Stage {
    /// Writes partitions.
    Merge,
    /// The first pass over an index that is too large for one step.
    Scatter,
    Index,
    /// Once the level is live, deletes what it replaces.
    Clean,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub stage: Stage,
    pub number: u32,
}

/// A level, and what it is built from.
#[derive(Clone)]
pub struct Job {
    pub level: Level,
    /// Empty for a top level, and once the level is long finished.
    pub inputs: Vec<Level>,
    /// For a top level, unless it is known to be finished.
    pub period: Option<Arc<Closed>>,
    pub settings: Settings,
}

/// A step that this client owes.
pub struct Chore {
    pub job: Job,
    pub step: Step,
    /// The position by which it should be done.
    pub deadline: Position,
}

impl Job {
    pub fn new(log: &Log, level: Level) -> Self {
        let is_its_period = |closed: &Arc<Closed>| *closed.ledger.pyramid.newest_top() == level;
        Self {
            level,
            inputs: log.ledger.pyramid.inputs_of(&level),
            period: log.previous.clone().filter(is_its_period),
            settings: log.ledger.settings,
        }
    }

    pub fn is_top(&self) -> bool {
        self.level.len == self.settings.period()
    }

    /// A merge step takes one partition of its coarsest input, so that none is read twice.
    pub fn steps(&self, stage: Stage) -> u32 {
        let groups = self.level.shape(&self.settings).groups;
        match stage {
            Stage::Merge => {
                self.inputs.iter().map(|it| it.partitions).min().unwrap_or(self.level.partitions)
            }
            Stage::Scatter if groups == 1 => 0,
            Stage::Scatter | Stage::Index => groups,
            Stage::Clean => 1,
        }
    }

    pub fn stage_before(&self, stage: Stage) -> Option<Stage> {
        match stage {
            Stage::Index if self.steps(Stage::Scatter) > 0 => Some(Stage::Scatter),
            Stage::Index | Stage::Scatter => Some(Stage::Merge),
            Stage::Merge | Stage::Clean => None,
        }
    }

    /// The partitions that a step writes or indexes.
    pub fn partitions_of(&self, Step { stage, number }: Step) -> Range<u32> {
        let each = self.level.partitions / self.steps(stage);
        number * each..(number + 1) * each
    }

    /// The checkpoint that is written last of all for a top level.
    pub fn checkpoint(&self) -> Option<String> {
        self.period.as_ref().map(|closed| numbered(CHECKPOINTS, closed.ledger.applied))
    }

    /// The object that a step writes last.
    pub fn marker(&self, step: Step) -> String {
        match step.stage {
            Stage::Merge => self.level.name(Object::Manifest, self.partitions_of(step).end - 1),
            Stage::Scatter => self.level.name(Object::Scattered, step.number),
            Stage::Index | Stage::Clean => {
                self.checkpoint().unwrap_or_else(|| self.level.name(Object::Index, step.number))
            }
        }
    }

    fn partition_len(&self, level: &Level) -> u64 {
        level.shape(&self.settings).partition_len() as u64
    }

    /// About how many bytes one step reads and writes.
    pub fn traffic(&self, stage: Stage) -> u64 {
        let (shape, partitions) =
            (self.level.shape(&self.settings), u64::from(self.level.partitions));
        let manifests = partitions * shape.manifest_len() as u64;
        let index = u64::from(shape.groups) * shape.index_len() as u64;
        let whole = |level: &Level| u64::from(level.partitions) * self.partition_len(level);
        let total = match stage {
            Stage::Merge => {
                self.inputs.iter().chain([&self.level]).map(whole).sum::<u64>() + manifests
            }
            Stage::Scatter | Stage::Index => manifests + index,
            Stage::Clean => 0,
        };
        total / u64::from(self.steps(stage).max(1))
    }

    /// The most bytes that one step holds. The store may copy what is sent.
    pub fn memory(&self, stage: Stage) -> u64 {
        match stage {
            Stage::Merge => {
                self.inputs.iter().chain([&self.level; 2]).map(|it| self.partition_len(it)).sum()
            }
            _ => 2 * self.traffic(stage),
        }
    }

    /// The steps that `positions` owe, each with its deadline. They are spread evenly over the
    /// positions between the birth of the level's last input and its own.
    fn owed_by(&self, positions: &Range<Position>) -> Vec<(Step, Position)> {
        let born = self.level.born();
        if positions.end > born {
            let clean = (Step { stage: Stage::Clean, number: 0 }, born + self.level.len);
            return positions.contains(&born).then_some(clean).into_iter().collect();
        }
        let window = if self.is_top() { self.level.len / 2 } else { self.level.len / 4 };
        let (merges, scatters) = (self.steps(Stage::Merge), self.steps(Stage::Scatter));
        let turns = u64::from(merges + 2 * scatters);
        let due = |turn: u64| (born - window + turn * window / (turns + 1)).min(born);
        let first = positions.start.saturating_sub(born - window) * (turns + 1) / window;
        let mut steps = Vec::new();
        for turn in (first..turns).take_while(|turn| due(*turn) < positions.end) {
            let (stage, number) = match turn as u32 {
                _ if due(turn) < positions.start => continue,
                turn if turn < merges => (Stage::Merge, turn),
                turn if turn < merges + scatters => (Stage::Scatter, turn - merges),
                turn => (Stage::Index, turn - merges - scatters),
            };
            steps.push((Step { stage, number }, due(turn + 2)));
            if turn + 1 == turns && scatters == 0 {
                steps.push((Step { stage: Stage::Index, number: 0 }, born));
            }
        }
        steps
    }
}

/// What an entry owes that was just applied, for `positions` and any that were skipped before it.
pub fn chores_due(log: &Log, positions: Range<Position>) -> Vec<Chore> {
    let unfinished =
        log.ledger.pyramid.levels().iter().filter(|level| level.born() >= positions.start);
    let chores = unfinished.map(|level| Job::new(log, *level)).flat_map(|job| {
        let steps = job.owed_by(&positions).into_iter();
        steps.map(move |(step, deadline)| Chore { job: job.clone(), step, deadline })
    });
    chores.collect()
}
