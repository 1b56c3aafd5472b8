//! Caligo.
