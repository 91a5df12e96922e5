//! `fatlink inspect`, `extract`, `check`, `audit` and `diff`, on what the stock tools and real linkers make.

mod audit;
mod check;
mod contents;
mod damage;
mod diff;
mod extract;
mod gate;
mod layouts;
mod own_needs;
mod packages;
mod processes;
mod support;
mod verdicts;
mod views;
