//! an oblivious key-value service on many machines
