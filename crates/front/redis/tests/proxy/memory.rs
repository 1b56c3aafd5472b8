//! A service that keeps its keys in a map, and notes every call.

use std::collections::HashMap;
use std::sync::Arc;

use caligo_redis::{Action, Backend, Keyspace, Outcome, Step};
use caligo_report::{Result, fail};
use parking_lot::Mutex;

/// Besides `default`, it knows `reader`, whose password is `sesame` and who may not write.
/// The key `damaged` is damaged, and a call that names the key `fail` fails.
#[derive(Clone)]
pub struct Memory {
    pub longest_value: usize,
    pub most_steps: usize,
    pub capacity: usize,
    pub user: &'static str,
    pub values: Arc<Mutex<HashMap<Vec<u8>, Vec<u8>>>>,
    /// Each as its user and its steps, with `+` before a step that joins the one before.
    pub calls: Arc<Mutex<Vec<String>>>,
    /// Whoever holds it keeps calls from ending, as an epoch would.
    pub gate: Arc<Mutex<()>>,
}

impl Default for Memory {
    fn default() -> Self {
        Self {
            longest_value: 160,
            most_steps: 1000,
            capacity: 100_000,
            user: "default",
            values: Arc::default(),
            calls: Arc::default(),
            gate: Arc::default(),
        }
    }
}

impl Memory {
    fn refusal(&self, command: &[Step<'_>]) -> Option<Outcome> {
        let values = self.values.lock();
        let is_write = |it: &&Step<'_>| !matches!(it.action, Action::Read | Action::Delete);
        let new_keys = command.iter().filter(is_write).filter(|it| !values.contains_key(it.key));
        if self.user == "reader" && command.iter().any(|it| it.action != Action::Read) {
            return Some(Outcome::Denied);
        }
        (values.len() + new_keys.count() > self.capacity).then_some(Outcome::Full)
    }

    fn perform(&self, step: &Step<'_>) -> Outcome {
        let mut values = self.values.lock();
        let outcome = match (values.get(step.key), step.action) {
            _ if step.key == b"damaged" => Outcome::Damaged,
            (None, _) => Outcome::Absent,
            (Some(value), Action::Read) => Outcome::Present(value.clone()),
            (Some(_), _) => Outcome::Present(Vec::new()),
        };
        match (step.action, &outcome) {
            (Action::Write(value), _) | (Action::WriteIfAbsent(value), Outcome::Absent) => {
                assert!(value.len() <= self.longest_value);
                values.insert(step.key.into(), value.into());
            }
            (Action::Delete, _) => drop(values.remove(step.key)),
            _ => {}
        }
        outcome
    }
}

fn note(step: &Step<'_>) -> String {
    let action = match step.action {
        Action::Read => "read",
        Action::Write(_) => "write",
        Action::WriteIfAbsent(_) => "add",
        Action::Delete => "delete",
    };
    let key = &step.key[..step.key.len().min(20)];
    format!(" {}{action}:{}", if step.joins_previous { "+" } else { "" }, key.escape_ascii())
}

impl Keyspace for Memory {
    fn run(&self, steps: &[Step<'_>]) -> Result<Vec<Outcome>> {
        assert!((1..=self.most_steps).contains(&steps.len()) && !steps[0].joins_previous);
        self.calls.lock().push(self.user.to_owned() + &steps.iter().map(note).collect::<String>());
        let _turn = self.gate.lock();
        if steps.iter().any(|step| step.key == b"fail") {
            fail!(NotNow, "no balancer\r\n+OK answers");
        }
        let commands = steps.chunk_by(|_, next| next.joins_previous);
        let answer = |command: &[Step<'_>]| match self.refusal(command) {
            Some(refusal) => vec![refusal; command.len()],
            None => command.iter().map(|step| self.perform(step)).collect(),
        };
        Ok(commands.flat_map(answer).collect())
    }
}

impl Backend for Memory {
    fn longest_value(&self) -> usize {
        self.longest_value
    }

    fn most_steps(&self) -> usize {
        self.most_steps
    }

    fn capacity(&self) -> u64 {
        self.capacity as u64
    }

    fn default_user(&self) -> Arc<dyn Keyspace> {
        Arc::new(self.clone())
    }

    fn log_in(&self, user: &[u8], password: &[u8]) -> Result<Arc<dyn Keyspace>> {
        match (user, password) {
            (b"reader", b"sesame") => Ok(Arc::new(Self { user: "reader", ..self.clone() })),
            (b"fail", _) => fail!(NotNow, "no balancer answers"),
            _ => fail!(NotAllowed, "no such user"),
        }
    }
}
