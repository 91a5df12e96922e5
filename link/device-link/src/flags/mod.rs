//! The command lines of the stock tools that fatlink replaces. Users type them, and the compiler
//! driver's plan for a link holds them.

pub mod post_link;
pub mod syntax;
pub mod wrap;
