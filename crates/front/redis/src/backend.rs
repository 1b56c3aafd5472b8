//! What the proxy needs of the service behind it.

use std::sync::Arc;

use caligo_report::Result;

/// What a [`Step`] does to its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action<'a> {
    /// Fetches the value.
    Read,
    /// Stores a value.
    Write(&'a [u8]),
    /// Stores a value, unless the key has one.
    WriteIfAbsent(&'a [u8]),
    /// Removes the value.
    Delete,
}

/// One request for one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Step<'a> {
    /// The key, as the client sent it.
    pub key: &'a [u8],
    /// What to do.
    pub action: Action<'a>,
    /// Whether it is of the same command as the step before. A command is refused whole, or not at all.
    pub joins_previous: bool,
}

/// What became of a [`Step`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It was done, and the key had no value before it.
    Absent,
    /// It was done, and the key had a value before it. Only a read is given that value.
    Present(Vec<u8>),
    /// Refused: there is no room for a new key.
    Full,
    /// Refused: this user may not do that.
    Denied,
    /// The key's value does not verify.
    Damaged,
}

/// The keys, as one user may use them.
pub trait Keyspace: Send + Sync {
    /// Performs the steps in order, and gives an outcome for each. After an error, any of them may
    /// have taken effect.
    fn run(&self, steps: &[Step<'_>]) -> Result<Vec<Outcome>>;
}

/// A key-value service.
pub trait Backend: Send + Sync {
    /// The longest value.
    fn longest_value(&self) -> usize;

    /// The most steps that [`Keyspace::run`] takes at once.
    fn most_steps(&self) -> usize;

    /// How many keys fit.
    fn capacity(&self) -> u64;

    /// The keys as the user `default` sees them.
    fn default_user(&self) -> Arc<dyn Keyspace>;

    /// The keys as another user sees them. A wrong name or password is `NotAllowed`.
    fn log_in(&self, user: &[u8], password: &[u8]) -> Result<Arc<dyn Keyspace>>;
}
