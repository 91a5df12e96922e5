//! The device table: its command, and its facts as the real tools see them.

mod command;
mod facts;
