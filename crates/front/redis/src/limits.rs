//! What the proxy puts up with.

use std::time::Duration;

/// The longest key, and any other argument that is not a value.
pub const MAX_WORD_LEN: usize = 64 << 10;
/// The arguments of a command that names no key. Its reply may be far longer than they are.
pub const MAX_LOCAL_WORDS: usize = 256;
/// What a buffer keeps of its memory between uses.
pub const SPARE_LEN: usize = 64 << 10;

/// The limits on one connection. They widen when it logs in.
#[derive(Clone, Copy)]
pub struct Bounds {
    /// A command that announces more words than this is a protocol error.
    pub words: usize,
    /// So is a word that is announced as longer than this.
    pub announced_len: usize,
    /// And so is an inline command that is longer than this, with its line ending.
    pub inline_len: usize,
    /// A longer word is discarded as it arrives, and its command refused.
    pub kept_len: usize,
    /// The same, for all the words of a command together.
    pub command_len: usize,
    /// A batch ends once its requests and ready replies add up to this.
    pub batch_len: usize,
    /// Unsent output that a connection may hold, whatever the others do.
    pub allowance: usize,
}

impl Bounds {
    /// Before logging in. The first two are the same as in Redis.
    pub const STRANGER: Self = Self {
        words: 10,
        announced_len: 16 << 10,
        inline_len: 4 << 10,
        kept_len: 16 << 10,
        command_len: 64 << 10,
        batch_len: 16 << 10,
        allowance: 16 << 10,
    };

    pub fn for_users(longest_value: usize) -> Self {
        Self {
            words: 1 << 20,
            announced_len: 512 << 20,
            inline_len: 64 << 10,
            kept_len: longest_value.max(MAX_WORD_LEN),
            command_len: longest_value.saturating_add(2 * MAX_WORD_LEN).max(8 << 20),
            batch_len: 8 << 20,
            allowance: 256 << 10,
        }
    }
}

/// The limits that are too slow to reach in a test, unless it lowers them.
#[derive(Clone, Copy)]
pub struct Patience {
    /// How long a connection may go without logging in.
    pub login_time: Duration,
    /// How long output may lie unread while nothing else moves.
    pub stuck_time: Duration,
    /// How long a stranger, or any client of a stopping proxy, has to take its last replies.
    pub grace: Duration,
    /// Unsent output that all connections together may hold beyond their allowances.
    pub unsent_len: usize,
}

impl Default for Patience {
    fn default() -> Self {
        Self {
            login_time: Duration::from_secs(10),
            stuck_time: Duration::from_secs(60),
            grace: Duration::from_secs(5),
            unsent_len: 256 << 20,
        }
    }
}
