//! The commands of Redis that are not offered, and why.

use crate::parser::Request;
use crate::reply::{Complaint, EXCERPT_LEN, excerpt};

pub const NO_TRANSACTIONS: &str = "there are no transactions; use a plain pipeline \
    (in redis-py, pipeline(transaction=False))";
pub const NO_EXPIRY: &str = "keys do not expire, since the service hides when each was written";
pub const NO_UPDATES: &str = "a write that depends on what is stored cannot be made both \
    atomic and oblivious; only SETNX and SET NX can";
pub const NO_WATCHING: &str = "the service hides which keys are used, so it reports no changes";
pub const NO_ADMINISTRATION: &str = "the service is not administered through this proxy";

const REASONS: [(&str, &str); 11] = [
    (NO_TRANSACTIONS, "watch"),
    (
        NO_EXPIRY,
        "expire expireat expiretime getex persist pexpire pexpireat pexpiretime psetex pttl setex \
         touch ttl",
    ),
    (
        NO_UPDATES,
        "append bitfield bitop copy decr decrby getdel getset incr incrby incrbyfloat msetnx \
         rename renamenx setbit setrange",
    ),
    (
        "the service holds only hashes of keys, and does not list, count or sweep them",
        "dbsize flushall flushdb keys randomkey scan",
    ),
    (
        "values are sealed, so the service cannot look into them; GET the whole value",
        "bitcount bitfield_ro bitpos dump getbit getrange lcs object restore strlen substr type",
    ),
    (
        "what a script does would show what it has read",
        "eval eval_ro evalsha evalsha_ro fcall fcall_ro function script",
    ),
    (
        "delivering messages would show who listens to what",
        "psubscribe publish pubsub punsubscribe spublish ssubscribe subscribe sunsubscribe \
         unsubscribe",
    ),
    (
        "values are sealed strings of a bounded length, and there are no other types",
        "blmove blmpop blpop brpop brpoplpush lindex linsert llen lmove lmpop lpop lpos lpush \
         lpushx lrange lrem lset ltrim rpop rpoplpush rpush rpushx sort sort_ro \
         hdel hexists hget hgetall hincrby hincrbyfloat hkeys hlen hmget hmset hrandfield hscan \
         hset hsetnx hstrlen hvals \
         sadd scard sdiff sdiffstore sinter sintercard sinterstore sismember smembers smismember \
         smove spop srandmember srem sscan sunion sunionstore \
         bzmpop bzpopmax bzpopmin zadd zcard zcount zdiff zdiffstore zincrby zinter zintercard \
         zinterstore zlexcount zmpop zmscore zpopmax zpopmin zrandmember zrange zrangebylex \
         zrangebyscore zrangestore zrank zrem zremrangebylex zremrangebyrank zremrangebyscore \
         zrevrange zrevrangebylex zrevrangebyscore zrevrank zscan zscore zunion zunionstore \
         xack xadd xautoclaim xclaim xdel xgroup xinfo xlen xpending xrange xread xreadgroup \
         xrevrange xsetid xtrim pfadd pfcount pfmerge geoadd geodist geohash geopos georadius \
         georadius_ro georadiusbymember georadiusbymember_ro geosearch geosearchstore",
    ),
    ("there is only database 0", "move swapdb"),
    ("it would show what clients do", "latency memory monitor slowlog"),
    (
        NO_ADMINISTRATION,
        "acl asking bgrewriteaof bgsave cluster debug failover lastsave lolwut migrate module \
         psync readonly readwrite replconf replicaof role save shutdown slaveof sync time wait",
    ),
];

pub fn unsupported(what: &str, why: &str) -> Complaint {
    format!("ERR {} is not supported: {why}", what.to_ascii_uppercase()).into()
}

/// The answer to a command that is not in the table.
pub fn explain(request: &Request) -> Complaint {
    let known = REASONS.iter().find_map(|(why, names)| {
        names.split(' ').find(|name| request.says(0, name)).map(|name| unsupported(name, why))
    });
    known.unwrap_or_else(|| unknown(request))
}

/// Byte for byte as in Redis 7, since clients match on it.
fn unknown(request: &Request) -> Complaint {
    let mut quoted = Vec::new();
    for word in request.words_from(1) {
        if quoted.len() >= EXCERPT_LEN {
            break;
        }
        quoted.extend([b"'", excerpt(word, EXCERPT_LEN - quoted.len()), b"' "].concat());
    }
    let name = excerpt(request.word(0), EXCERPT_LEN);
    [b"ERR unknown command '", name, b"', with args beginning with: ", &quoted].concat().into()
}
